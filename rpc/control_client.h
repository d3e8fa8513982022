/* Calls the Coordinator service of rpc/sheaf.proto. Threads may share one client. */
#pragma once

#include "rpc/access.h"
#include "rpc/sheaf.pb-c.h"

typedef struct sheaf_control_client sheaf_control_client;

sheaf_control_client *sheaf_control_client_new(const char *address, const sheaf_access *access);
void sheaf_control_client_free(sheaf_control_client *client);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_control_client, sheaf_control_client_free)

/* Gives the reply, which the caller frees. It waits up to `timeout` seconds, also for a
 * coordinator that is not up yet. A refusal is a SHEAF_ERROR_INPUT with the reason. */
ProtobufCMessage *sheaf_control_call(sheaf_control_client *client, const char *method,
                                     const ProtobufCMessage *request, double timeout,
                                     GError **error);

static inline void sheaf_message_free(ProtobufCMessage *message) {
    protobuf_c_message_free_unpacked(message, NULL);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProtobufCMessage, sheaf_message_free)
