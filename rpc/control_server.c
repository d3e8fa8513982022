#include "rpc/control_server.h"

#include <grpc/grpc_security.h>
#include <string.h>

#include "rpc/address.h"
#include "rpc/grpc_message.h"

typedef struct {
    sheaf_request interface;
    enum { ACCEPTING, READING, TAKEN, ANSWERING } stage;
    grpc_call *call;
    grpc_call_details details;
    grpc_metadata_array metadata;
    grpc_byte_buffer *buffer; /* the request's, then the reply's */
    int cancelled;
} server_call;

typedef struct {
    sheaf_control_server interface;
    grpc_server *server;
    grpc_completion_queue *queue;
    char *authorization;
    GHashTable *requests; /* of server_call, which it owns */
} call_server;

static void request_free(gpointer data) {
    server_call *request = data;
    if (request->call) grpc_call_unref(request->call);
    grpc_call_details_destroy(&request->details);
    grpc_metadata_array_destroy(&request->metadata);
    grpc_byte_buffer_destroy(request->buffer);
    if (request->interface.message)
        protobuf_c_message_free_unpacked(request->interface.message, NULL);
    g_free(request);
}

static void accept_next(call_server *s) {
    server_call *request = g_new0(server_call, 1);
    grpc_call_details_init(&request->details);
    grpc_metadata_array_init(&request->metadata);
    g_hash_table_add(s->requests, request);
    grpc_server_request_call(s->server, &request->call, &request->details, &request->metadata,
                             s->queue, s->queue, request);
}

static grpc_server_credentials *credentials_for(const sheaf_access *access) {
    if (!access->encrypt) return grpc_insecure_server_credentials_create();
    g_auto(sheaf_identity) identity = sheaf_access_identity(access);
    grpc_ssl_pem_key_cert_pair pair = {identity.key, identity.certificate};
    return grpc_ssl_server_credentials_create(NULL, &pair, 1, false, NULL);
}

static gboolean is_taken(gpointer request, gpointer value G_GNUC_UNUSED,
                         gpointer data G_GNUC_UNUSED) {
    return ((server_call *)request)->stage == TAKEN;
}

/* Shutting down ends only when every call has been let go. */
static void server_free(sheaf_control_server *self) {
    call_server *server = (call_server *)self;
    g_hash_table_foreach_remove(server->requests, is_taken, NULL);
    grpc_server_shutdown_and_notify(server->server, server->queue, server);
    grpc_server_cancel_all_calls(server->server);
    for (bool down = false; !down || g_hash_table_size(server->requests);) {
        grpc_event event =
            grpc_completion_queue_next(server->queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
        down |= event.tag == server;
        g_hash_table_remove(server->requests, event.tag);
    }
    grpc_server_destroy(server->server);
    sheaf_grpc_queue_free(server->queue);
    g_hash_table_unref(server->requests);
    g_free(server->authorization);
    g_free(server);
    grpc_shutdown();
}

static void answer(server_call *request, grpc_status_code status, const char *reason) {
    grpc_slice details = grpc_slice_from_copied_string(reason);
    grpc_op ops[] = {
        {.op = GRPC_OP_SEND_INITIAL_METADATA},
        {.op = GRPC_OP_RECV_CLOSE_ON_SERVER, .data.recv_close_on_server = {&request->cancelled}},
        {.op = GRPC_OP_SEND_STATUS_FROM_SERVER,
         .data.send_status_from_server = {.status = status, .status_details = &details}},
        {.op = GRPC_OP_SEND_MESSAGE, .data.send_message = {request->buffer}},
    };
    request->stage = ANSWERING;
    grpc_call_start_batch(request->call, ops, request->buffer ? 4 : 3, request, NULL);
    grpc_slice_unref(details);
}

static void reply_with(sheaf_request *self, const ProtobufCMessage *reply) {
    server_call *request = (server_call *)self;
    request->buffer = sheaf_grpc_pack(reply);
    answer(request, GRPC_STATUS_OK, "");
}

static void refuse(sheaf_request *self, const char *reason) {
    answer((server_call *)self, reason ? GRPC_STATUS_FAILED_PRECONDITION : GRPC_STATUS_ABORTED,
           reason ?: "");
}

static const ProtobufCMethodDescriptor *method_of(const server_call *request) {
    const ProtobufCServiceDescriptor *service = &sheaf__coordinator__descriptor;
    for (unsigned i = 0; i < service->n_methods; i++) {
        g_autofree char *path = g_strdup_printf("/%s/%s", service->name, service->methods[i].name);
        if (grpc_slice_str_cmp(request->details.method, path) == 0) return &service->methods[i];
    }
    return NULL;
}

static bool has_secret(const call_server *s, const server_call *request) {
    for (size_t i = 0; i < request->metadata.count; i++) {
        const grpc_metadata *entry = &request->metadata.metadata[i];
        if (!grpc_slice_str_cmp(entry->key, SHEAF_GRPC_AUTHORIZATION))
            return sheaf_access_same(GRPC_SLICE_START_PTR(entry->value),
                                     GRPC_SLICE_LENGTH(entry->value), s->authorization,
                                     strlen(s->authorization));
    }
    return false;
}

/* Moves a request on after its event, and says whether it is now ready to be taken. */
static bool advance(call_server *s, server_call *request, bool success) {
    if (request->stage == ACCEPTING) accept_next(s);
    if (!success || request->stage == ANSWERING) {
        g_hash_table_remove(s->requests, request);
        return false;
    }
    const ProtobufCMethodDescriptor *method = method_of(request);
    if (!has_secret(s, request)) {
        answer(request, GRPC_STATUS_UNAUTHENTICATED, SHEAF_WRONG_SECRET);
    } else if (!method) {
        answer(request, GRPC_STATUS_UNIMPLEMENTED, "no such method");
    } else if (request->stage == ACCEPTING) {
        grpc_op read = {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&request->buffer}};
        request->stage = READING;
        grpc_call_start_batch(request->call, &read, 1, request, NULL);
    } else {
        request->interface = (sheaf_request){
            .message = sheaf_grpc_unpack(g_steal_pointer(&request->buffer), method->input),
            .reply = reply_with,
            .refuse = refuse};
        request->stage = TAKEN;
        if (!request->interface.message)
            answer(request, GRPC_STATUS_INVALID_ARGUMENT, "malformed request");
    }
    return request->stage == TAKEN;
}

static sheaf_request *next_request(sheaf_control_server *self, double timeout) {
    call_server *server = (call_server *)self;
    gpr_timespec deadline = sheaf_grpc_deadline(timeout);
    for (;;) {
        grpc_event event = grpc_completion_queue_next(server->queue, deadline, NULL);
        if (event.type != GRPC_OP_COMPLETE) return NULL;
        if (advance(server, event.tag, event.success)) return event.tag;
    }
}

sheaf_control_server *sheaf_control_server_new(const char *host, int port,
                                               const sheaf_access *access, GError **error) {
    if (!sheaf_port_check(host, port, error)) return NULL; /* gRPC would not give the cause */
    grpc_init();
    grpc_arg options[] = {
        sheaf_grpc_option(GRPC_ARG_ALLOW_REUSEPORT, 0), /* or two jobs could share a port */
    };
    call_server *s = g_new0(call_server, 1);
    s->interface = (sheaf_control_server){.next = next_request, .free = server_free};
    s->server = grpc_server_create(&(grpc_channel_args){G_N_ELEMENTS(options), options}, NULL);
    s->queue = grpc_completion_queue_create_for_next(NULL);
    s->requests = g_hash_table_new_full(NULL, NULL, request_free, NULL);
    grpc_server_register_completion_queue(s->server, s->queue, NULL);
    s->authorization = g_strconcat(SHEAF_GRPC_BEARER, access->secret, NULL);
    g_autofree char *address = g_strdup_printf("%s:%d", host, port);
    grpc_server_credentials *credentials = credentials_for(access);
    s->interface.port = grpc_server_add_http2_port(s->server, address, credentials);
    grpc_server_credentials_release(credentials);
    grpc_server_start(s->server);
    if (!s->interface.port) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_FAILED, "cannot listen on %s", address);
        server_free(&s->interface);
        return NULL;
    }
    accept_next(s);
    return &s->interface;
}
