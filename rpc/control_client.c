#include "rpc/control_client.h"

#include <grpc/grpc_security.h>
#include <grpc/support/alloc.h>

#include "rpc/grpc_message.h"

struct sheaf_control_client {
    grpc_channel *channel;
};

sheaf_control_client *sheaf_control_client_new(const char *address) {
    grpc_init();
    grpc_arg options[] = {
        sheaf_grpc_option(GRPC_ARG_ENABLE_HTTP_PROXY, 0), /* it would divert even loopback */
        sheaf_grpc_option(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100),
        sheaf_grpc_option(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 250),
    };
    grpc_channel_credentials *credentials = grpc_insecure_credentials_create();
    sheaf_control_client *client = g_new(sheaf_control_client, 1);
    client->channel = grpc_channel_create(address, credentials,
                                          &(grpc_channel_args){G_N_ELEMENTS(options), options});
    grpc_channel_credentials_release(credentials);
    return client;
}

void sheaf_control_client_free(sheaf_control_client *client) {
    if (!client) return;
    grpc_channel_destroy(client->channel);
    g_free(client);
    grpc_shutdown();
}

typedef struct {
    grpc_byte_buffer *reply;
    grpc_status_code status;
    grpc_slice details;
} outcome;

static outcome run_call(grpc_call *call, grpc_completion_queue *queue, grpc_byte_buffer *request) {
    outcome result = {NULL, GRPC_STATUS_UNKNOWN, grpc_empty_slice()};
    grpc_metadata_array initial;
    grpc_metadata_array trailing;
    grpc_metadata_array_init(&initial);
    grpc_metadata_array_init(&trailing);
    grpc_op ops[] = {
        {.op = GRPC_OP_SEND_INITIAL_METADATA,
         .flags = GRPC_INITIAL_METADATA_WAIT_FOR_READY |
                  GRPC_INITIAL_METADATA_WAIT_FOR_READY_EXPLICITLY_SET},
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
    return result;
}

ProtobufCMessage *sheaf_control_call(sheaf_control_client *client, const char *method,
                                     const ProtobufCMessage *request, double timeout,
                                     GError **error) {
    const ProtobufCServiceDescriptor *service = &sheaf__coordinator__descriptor;
    g_autofree char *path = g_strdup_printf("/%s/%s", service->name, method);
    grpc_slice name = grpc_slice_from_copied_string(path);
    grpc_completion_queue *queue = grpc_completion_queue_create_for_next(NULL);
    grpc_call *call =
        grpc_channel_create_call(client->channel, NULL, GRPC_PROPAGATE_DEFAULTS, queue, name, NULL,
                                 sheaf_grpc_deadline(timeout), NULL);
    grpc_byte_buffer *packed = sheaf_grpc_pack(request);
    outcome result = run_call(call, queue, packed);
    ProtobufCMessage *reply = sheaf_grpc_unpack(
        result.reply, protobuf_c_service_descriptor_get_method_by_name(service, method)->output);
    if (!reply) {
        char *details = grpc_slice_to_c_string(result.details);
        bool refused = result.status == GRPC_STATUS_FAILED_PRECONDITION;
        g_set_error_literal(error, SHEAF_ERROR, refused ? SHEAF_ERROR_INPUT : SHEAF_ERROR_FAILED,
                            details);
        gpr_free(details);
    }
    grpc_slice_unref(result.details);
    grpc_slice_unref(name);
    grpc_byte_buffer_destroy(packed);
    grpc_call_unref(call);
    sheaf_grpc_queue_free(queue);
    return reply;
}
