#include "rpc/control_client.h"

#include <grpc/grpc_security.h>
#include <grpc/support/alloc.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "rpc/address.h"
#include "rpc/certificate.h"
#include "rpc/grpc_message.h"

#define RESOLVE_SECONDS 0.25

typedef struct {
    sheaf_control_client interface;
    char *address, *authorization;
    sheaf_access access; /* its secret lies within `authorization` */
    grpc_channel_credentials *credentials;
    atomic_bool answered; /* so the coordinator accepts this secret */
    GMutex lock;
    grpc_channel *channel; /* NULL until a call needs it */
} grpc_client;

static grpc_channel_credentials *credentials_for(const sheaf_access *access) {
    if (!access->encrypt) return grpc_insecure_credentials_create();
    g_auto(sheaf_identity) identity = sheaf_access_identity(access);
    return grpc_ssl_credentials_create(identity.certificate, NULL, NULL, NULL);
}

/* The next call resolves the name again, and does not wait for TCP to retry an old connection. */
static void hang_up(grpc_client *client) {
    g_mutex_lock(&client->lock);
    g_clear_pointer(&client->channel, grpc_channel_destroy);
    g_mutex_unlock(&client->lock);
}

static void client_free(sheaf_control_client *self) {
    grpc_client *client = (grpc_client *)self;
    hang_up(client);
    grpc_channel_credentials_release(client->credentials);
    g_mutex_clear(&client->lock);
    g_free(client->address);
    g_free(client->authorization);
    g_free(client);
    grpc_shutdown();
}

static grpc_channel *dial(const grpc_client *client, GError **error) {
    g_autofree char *resolved = sheaf_address_resolve(client->address, error);
    if (!resolved) return NULL;
    g_autofree char *target = g_strconcat(*resolved == '[' ? "ipv6:" : "ipv4:", resolved, NULL);
    grpc_arg options[] = {
        sheaf_grpc_option(GRPC_ARG_ENABLE_HTTP_PROXY, 0), /* it would divert even loopback */
        sheaf_grpc_option(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100),
        sheaf_grpc_option(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 250),
        sheaf_grpc_option(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1),
        {GRPC_ARG_STRING, GRPC_SSL_TARGET_NAME_OVERRIDE_ARG, {.string = SHEAF_CERTIFIED_NAME}},
    };
    return grpc_channel_create(target, client->credentials,
                               &(grpc_channel_args){G_N_ELEMENTS(options), options});
}

static grpc_call *open_call(grpc_client *client, grpc_completion_queue *queue, const char *method,
                            double timeout, GError **error) {
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&client->lock);
    if (!client->channel) client->channel = dial(client, error);
    if (!client->channel) return NULL;
    g_autofree char *path = g_strdup_printf("/%s/%s", sheaf__coordinator__descriptor.name, method);
    grpc_slice name = grpc_slice_from_copied_string(path);
    grpc_call *call =
        grpc_channel_create_call(client->channel, NULL, GRPC_PROPAGATE_DEFAULTS, queue, name, NULL,
                                 sheaf_grpc_deadline(timeout), NULL);
    grpc_slice_unref(name);
    return call;
}

typedef struct {
    grpc_byte_buffer *reply;
    grpc_status_code status;
    grpc_slice details;
} outcome;

static outcome run_call(grpc_call *call, grpc_completion_queue *queue, const char *authorization,
                        grpc_byte_buffer *request) {
    outcome result = {NULL, GRPC_STATUS_UNKNOWN, grpc_empty_slice()};
    grpc_metadata_array initial;
    grpc_metadata_array trailing;
    grpc_metadata_array_init(&initial);
    grpc_metadata_array_init(&trailing);
    grpc_metadata secret = {.key = grpc_slice_from_static_string(SHEAF_GRPC_AUTHORIZATION),
                            .value = grpc_slice_from_copied_string(authorization)};
    grpc_op ops[] = {
        {.op = GRPC_OP_SEND_INITIAL_METADATA,
         .flags = GRPC_INITIAL_METADATA_WAIT_FOR_READY |
                  GRPC_INITIAL_METADATA_WAIT_FOR_READY_EXPLICITLY_SET,
         .data.send_initial_metadata = {.count = 1, .metadata = &secret}},
        {.op = GRPC_OP_SEND_MESSAGE, .data.send_message = {request}},
        {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
        {.op = GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata = {&initial}},
        {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&result.reply}},
        {.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
         .data.recv_status_on_client = {&trailing, &result.status, &result.details, NULL}},
    };
    /* The call's own deadline bounds the wait. */
    if (grpc_call_start_batch(call, ops, G_N_ELEMENTS(ops), call, NULL) == GRPC_CALL_OK)
        grpc_completion_queue_next(queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
    grpc_metadata_array_destroy(&initial);
    grpc_metadata_array_destroy(&trailing);
    grpc_slice_unref(secret.value);
    return result;
}

static void explain(const outcome *result, GError **error) {
    bool refused = result->status == GRPC_STATUS_FAILED_PRECONDITION ||
                   result->status == GRPC_STATUS_UNAUTHENTICATED;
    char *details = grpc_slice_to_c_string(result->details);
    g_set_error_literal(error, SHEAF_ERROR, refused ? SHEAF_ERROR_INPUT : SHEAF_ERROR_FAILED,
                        result->status == GRPC_STATUS_DEADLINE_EXCEEDED ? "no answer" : details);
    gpr_free(details);
}

static ProtobufCMessage *call_once(grpc_client *client, const char *method,
                                   const ProtobufCMessage *request, double timeout,
                                   GError **error) {
    grpc_completion_queue *queue = grpc_completion_queue_create_for_next(NULL);
    grpc_call *call = open_call(client, queue, method, timeout, error);
    ProtobufCMessage *reply = NULL;
    if (call) {
        grpc_byte_buffer *packed = sheaf_grpc_pack(request);
        outcome result = run_call(call, queue, client->authorization, packed);
        reply = sheaf_grpc_unpack(result.reply, protobuf_c_service_descriptor_get_method_by_name(
                                                    &sheaf__coordinator__descriptor, method)
                                                    ->output);
        if (!reply) explain(&result, error);
        if (result.status == GRPC_STATUS_DEADLINE_EXCEEDED) hang_up(client);
        grpc_slice_unref(result.details);
        grpc_byte_buffer_destroy(packed);
        grpc_call_unref(call);
    } else {
        sheaf_sleep(MIN(timeout, RESOLVE_SECONDS)); /* a caller may try again at once */
    }
    sheaf_grpc_queue_free(queue);
    return reply;
}

/* A handshake that fails looks like silence, so until the first answer a call that gets none is
 * followed by a look at the certificate. */
static ProtobufCMessage *call_method(sheaf_control_client *self, const char *method,
                                     const ProtobufCMessage *request, double timeout,
                                     GError **error) {
    grpc_client *client = (grpc_client *)self;
    GError *failure = NULL;
    ProtobufCMessage *reply = call_once(client, method, request, timeout, &failure);
    if (reply) {
        client->answered = true;
        return reply;
    }
    const char *objection =
        client->answered || g_error_matches(failure, SHEAF_ERROR, SHEAF_ERROR_INPUT)
            ? NULL
            : sheaf_certificate_objection(client->address, &client->access, timeout);
    if (objection) {
        g_clear_error(&failure);
        g_set_error_literal(&failure, SHEAF_ERROR, SHEAF_ERROR_INPUT, objection);
    }
    g_propagate_error(error, failure);
    return NULL;
}

sheaf_control_client *sheaf_control_client_new(const char *address, const sheaf_access *access) {
    grpc_init();
    char *authorization = g_strconcat(SHEAF_GRPC_BEARER, access->secret, NULL);
    grpc_client *client = g_new(grpc_client, 1);
    *client = (grpc_client){
        .interface = {.call = call_method, .free = client_free},
        .address = g_strdup(address),
        .authorization = authorization,
        .access = {authorization + strlen(SHEAF_GRPC_BEARER), access->encrypt},
        .credentials = credentials_for(access),
    };
    g_mutex_init(&client->lock);
    return &client->interface;
}
