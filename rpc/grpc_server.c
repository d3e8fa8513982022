#include "rpc/grpc_server.h"

#include <grpc/compression.h>
#include <grpc/grpc_security.h>
#include <stdatomic.h>
#include <string.h>

#include "rpc/access.h"
#include "rpc/address.h"
#include "rpc/grpc_listener.h"

struct sheaf_grpc_call {
    enum { ACCEPTING, READING, TAKEN, ANSWERING } stage;
    grpc_call *call;
    grpc_call_details details;
    grpc_metadata_array metadata;
    const ProtobufCMethodDescriptor *method;
    grpc_byte_buffer *buffer; /* the request's, then the reply's */
    ProtobufCMessage *request;
    int cancelled;
};

struct sheaf_grpc_server {
    sheaf_grpc_server_options options;
    grpc_server *server;
    grpc_completion_queue *queue;
    sheaf_grpc_listener *listener; /* NULL where gRPC listens itself */
    int port;
    char *authorization; /* NULL without a token */
    GPtrArray *paths;    /* of the service's methods */
    GMutex lock;         /* over `calls` and `closed` */
    GHashTable *calls;   /* which it owns */
    bool closed;
    atomic_bool done;
};

static void call_free(gpointer data) {
    sheaf_grpc_call *call = data;
    if (call->call) grpc_call_unref(call->call);
    grpc_call_details_destroy(&call->details);
    grpc_metadata_array_destroy(&call->metadata);
    grpc_byte_buffer_destroy(call->buffer);
    if (call->request) protobuf_c_message_free_unpacked(call->request, NULL);
    g_free(call);
}

static void accept_next(sheaf_grpc_server *s) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&s->lock);
    if (s->closed) return;
    sheaf_grpc_call *call = g_new0(sheaf_grpc_call, 1);
    grpc_call_details_init(&call->details);
    grpc_metadata_array_init(&call->metadata);
    g_hash_table_add(s->calls, call);
    grpc_server_request_call(s->server, &call->call, &call->details, &call->metadata, s->queue,
                             s->queue, call);
}

static void forget(sheaf_grpc_server *s, sheaf_grpc_call *call) {
    g_mutex_lock(&s->lock);
    g_hash_table_steal(s->calls, call);
    g_mutex_unlock(&s->lock);
    call_free(call);
}

static void answer(sheaf_grpc_call *call, grpc_status_code status, const char *reason) {
    grpc_slice details = grpc_slice_from_copied_string(reason);
    grpc_op ops[] = {
        {.op = GRPC_OP_SEND_INITIAL_METADATA},
        {.op = GRPC_OP_RECV_CLOSE_ON_SERVER, .data.recv_close_on_server = {&call->cancelled}},
        {.op = GRPC_OP_SEND_STATUS_FROM_SERVER,
         .data.send_status_from_server = {.status = status, .status_details = &details}},
        {.op = GRPC_OP_SEND_MESSAGE, .data.send_message = {call->buffer}},
    };
    call->stage = ANSWERING;
    grpc_call_start_batch(call->call, ops, call->buffer ? 4 : 3, call, NULL);
    grpc_slice_unref(details);
}

ProtobufCMessage *sheaf_grpc_call_request(const sheaf_grpc_call *call) {
    return call->request;
}

void sheaf_grpc_call_reply(sheaf_grpc_call *call, const ProtobufCMessage *reply) {
    call->buffer = sheaf_grpc_pack(reply);
    answer(call, GRPC_STATUS_OK, "");
}

void sheaf_grpc_call_refuse(sheaf_grpc_call *call, grpc_status_code status, const char *reason) {
    answer(call, status, reason);
}

static const ProtobufCMethodDescriptor *method_of(const sheaf_grpc_server *s,
                                                  const sheaf_grpc_call *call) {
    for (guint i = 0; i < s->paths->len; i++)
        if (grpc_slice_str_cmp(call->details.method, s->paths->pdata[i]) == 0)
            return &s->options.service->methods[i];
    return NULL;
}

static bool is_allowed(const sheaf_grpc_server *s, const sheaf_grpc_call *call) {
    const char *const *open = s->options.open_methods;
    if (!s->authorization || (open && call->method && g_strv_contains(open, call->method->name)))
        return true;
    for (size_t i = 0; i < call->metadata.count; i++) {
        const grpc_metadata *entry = &call->metadata.metadata[i];
        if (!grpc_slice_str_cmp(entry->key, SHEAF_GRPC_AUTHORIZATION))
            return sheaf_access_same(GRPC_SLICE_START_PTR(entry->value),
                                     GRPC_SLICE_LENGTH(entry->value), s->authorization,
                                     strlen(s->authorization));
    }
    return false;
}

static void start_reading(const sheaf_grpc_server *s, sheaf_grpc_call *call) {
    call->method = method_of(s, call);
    if (!is_allowed(s, call)) {
        answer(call, GRPC_STATUS_UNAUTHENTICATED, s->options.wrong_token);
    } else if (!call->method) {
        answer(call, GRPC_STATUS_UNIMPLEMENTED, "no such method");
    } else {
        grpc_op read = {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&call->buffer}};
        call->stage = READING;
        grpc_call_start_batch(call->call, &read, 1, call, NULL);
    }
}

/* Moves a call on after its event, and says whether it is now ready to be taken. Once an operation
 * has started, another thread may get its event and free the call. */
static bool advance(sheaf_grpc_server *s, sheaf_grpc_call *call, bool success) {
    if (call->stage == ACCEPTING) accept_next(s);
    if (!success || call->stage == ANSWERING) {
        forget(s, call);
        return false;
    }
    if (call->stage == ACCEPTING) {
        start_reading(s, call);
        return false;
    }
    call->stage = TAKEN;
    call->request = sheaf_grpc_unpack(g_steal_pointer(&call->buffer), call->method->input);
    if (call->request) return true;
    answer(call, GRPC_STATUS_INVALID_ARGUMENT, "the request is malformed, or has too many fields");
    return false;
}

sheaf_grpc_call *sheaf_grpc_server_next(sheaf_grpc_server *server, double timeout) {
    gpr_timespec deadline = sheaf_grpc_deadline(timeout);
    for (;;) {
        grpc_event event = grpc_completion_queue_next(server->queue, deadline, NULL);
        if (event.tag == server) server->done = true;
        if (event.type != GRPC_OP_COMPLETE || event.tag == server) return NULL;
        if (advance(server, event.tag, event.success)) return event.tag;
    }
}

void sheaf_grpc_server_close(sheaf_grpc_server *server) {
    g_clear_pointer(&server->listener, sheaf_grpc_listener_free);
    G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&server->lock);
    if (!server->closed) grpc_server_shutdown_and_notify(server->server, server->queue, server);
    server->closed = true;
}

bool sheaf_grpc_server_is_done(const sheaf_grpc_server *server) {
    return server->done;
}

int sheaf_grpc_server_port(const sheaf_grpc_server *server) {
    return server->port;
}

static gboolean is_taken(gpointer call, gpointer value G_GNUC_UNUSED, gpointer data G_GNUC_UNUSED) {
    return ((sheaf_grpc_call *)call)->stage == TAKEN;
}

/* Shutting down ends only when every call has been let go. */
void sheaf_grpc_server_free(sheaf_grpc_server *server) {
    if (!server) return;
    g_hash_table_foreach_remove(server->calls, is_taken, NULL);
    sheaf_grpc_server_close(server);
    grpc_server_cancel_all_calls(server->server);
    while (!server->done || g_hash_table_size(server->calls)) {
        grpc_event event =
            grpc_completion_queue_next(server->queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
        if (event.tag == server) server->done = true;
        g_hash_table_remove(server->calls, event.tag);
    }
    grpc_server_destroy(server->server);
    sheaf_grpc_queue_free(server->queue);
    g_hash_table_unref(server->calls);
    g_mutex_clear(&server->lock);
    g_ptr_array_unref(server->paths);
    g_free(server->authorization);
    g_free(server);
    grpc_shutdown();
}

static grpc_server *create(const sheaf_grpc_server_options *options) {
    int idle_ms = (int)(options->idle_seconds * 1000);
    const grpc_arg limits[] = {
        sheaf_grpc_option(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, options->most_bytes),
        sheaf_grpc_option(GRPC_ARG_MAX_CONCURRENT_STREAMS, options->most_calls),
        sheaf_grpc_option(GRPC_ARG_MAX_CONNECTION_IDLE_MS, idle_ms),
        sheaf_grpc_option(GRPC_ARG_KEEPALIVE_TIME_MS, idle_ms), /* for a peer lost in mid-call */
    };
    grpc_resource_quota *quota = grpc_resource_quota_create(NULL);
    if (options->most_memory) grpc_resource_quota_resize(quota, options->most_memory);
    grpc_arg all[3 + G_N_ELEMENTS(limits)] = {
        sheaf_grpc_option(GRPC_ARG_ALLOW_REUSEPORT, 0), /* or two servers could share a port */
        /* gRPC inflates a message, a thousandfold if need be, before it looks at its size. */
        sheaf_grpc_option(GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET,
                          1 << GRPC_COMPRESS_NONE),
        {.type = GRPC_ARG_POINTER,
         .key = GRPC_ARG_RESOURCE_QUOTA,
         .value.pointer = {.p = quota, .vtable = grpc_resource_quota_arg_vtable()}},
    };
    grpc_channel_args given = {.num_args = 3, .args = all};
    for (size_t i = 0; i < G_N_ELEMENTS(limits); i++)
        if (limits[i].value.integer) all[given.num_args++] = limits[i];
    grpc_server *server = grpc_server_create(&given, NULL);
    grpc_resource_quota_unref(quota);
    return server;
}

static grpc_server_credentials *credentials_for(const sheaf_grpc_server_options *options) {
    if (!options->key) return grpc_insecure_server_credentials_create();
    grpc_ssl_pem_key_cert_pair pair = {options->key, options->certificate};
    return grpc_ssl_server_credentials_create(NULL, &pair, 1, false, NULL);
}

/* Both start the server even if they fail, since only a started one can be shut down. */
static bool start_at_port(sheaf_grpc_server *s, GError **error) {
    /* gRPC would not give the cause. */
    bool is_free = sheaf_port_check(s->options.host, s->options.port, error);
    g_autofree char *address = sheaf_address_join(s->options.host, s->options.port);
    grpc_server_credentials *credentials = credentials_for(&s->options);
    s->port = is_free ? grpc_server_add_http2_port(s->server, address, credentials) : 0;
    grpc_server_credentials_release(credentials);
    grpc_server_start(s->server);
    return is_free && (s->port || sheaf_fail(error, "cannot listen on %s", address));
}

static bool start_with_listener(sheaf_grpc_server *s, GError **error) {
    g_assert(!s->options.key);
    grpc_server_start(s->server);
    s->port = s->options.port;
    int socket = sheaf_port_listen(s->options.host, &s->port, error);
    if (socket < 0) return false;
    s->listener = sheaf_grpc_listener_new(socket, s->server, s->options.most_connections);
    return true;
}

sheaf_grpc_server *sheaf_grpc_server_new(sheaf_grpc_server_options options, GError **error) {
    grpc_init();
    sheaf_grpc_server *s = g_new(sheaf_grpc_server, 1);
    *s = (sheaf_grpc_server){
        .options = options,
        .server = create(&options),
        .queue = grpc_completion_queue_create_for_next(NULL),
        .authorization = options.token ? g_strconcat(SHEAF_GRPC_BEARER, options.token, NULL) : NULL,
        .paths = g_ptr_array_new_with_free_func(g_free),
        .calls = g_hash_table_new_full(NULL, NULL, call_free, NULL)};
    g_mutex_init(&s->lock);
    for (unsigned i = 0; i < options.service->n_methods; i++)
        g_ptr_array_add(s->paths, g_strdup_printf("/%s/%s", options.service->name,
                                                  options.service->methods[i].name));
    grpc_server_register_completion_queue(s->server, s->queue, NULL);
    if (!(options.most_connections ? start_with_listener : start_at_port)(s, error)) {
        sheaf_grpc_server_free(s);
        return NULL;
    }
    accept_next(s);
    return s;
}
