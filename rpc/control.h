/* The two ends of the Coordinator service of rpc/sheaf.proto. gRPC implements them, and so does the
 * tests' simulation. */
#pragma once

#include "base/error.h"
#include "rpc/sheaf.pb-c.h"

static inline void sheaf_message_free(ProtobufCMessage *message) {
    protobuf_c_message_free_unpacked(message, NULL);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProtobufCMessage, sheaf_message_free)

static inline ProtobufCMessage *sheaf_message_copy(const ProtobufCMessage *message) {
    g_autofree uint8_t *bytes = g_malloc(protobuf_c_message_get_packed_size(message) + 1);
    return protobuf_c_message_unpack(message->descriptor, NULL,
                                     protobuf_c_message_pack(message, bytes), bytes);
}

/* Threads may share one client. */
typedef struct sheaf_control_client sheaf_control_client;

struct sheaf_control_client {
    ProtobufCMessage *(*call)(sheaf_control_client *self, const char *method,
                              const ProtobufCMessage *request, double timeout, GError **error);
    void (*free)(sheaf_control_client *self);
};

/* Gives the reply, which the caller frees. It waits up to `timeout` seconds, also for a
 * coordinator that is not up yet. A refusal is a SHEAF_ERROR_INPUT with the reason. */
static inline ProtobufCMessage *sheaf_control_call(sheaf_control_client *client, const char *method,
                                                   const ProtobufCMessage *request, double timeout,
                                                   GError **error) {
    return client->call(client, method, request, timeout, error);
}

static inline void sheaf_control_client_free(sheaf_control_client *client) {
    if (client) client->free(client);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_control_client, sheaf_control_client_free)

/* Valid until it is answered, which may be long after it was taken. */
typedef struct sheaf_request sheaf_request;

struct sheaf_request {
    /* Each method has its own request type, so the message's descriptor tells which was called. */
    ProtobufCMessage *message;
    void (*reply)(sheaf_request *self, const ProtobufCMessage *reply);
    void (*refuse)(sheaf_request *self, const char *reason);
};

static inline void sheaf_request_reply(sheaf_request *request, const ProtobufCMessage *reply) {
    request->reply(request, reply);
}

/* Without a reason, the caller is free to try again. */
static inline void sheaf_request_refuse(sheaf_request *request, const char *reason) {
    request->refuse(request, reason);
}

/* It serves one thread, a request at a time. */
typedef struct sheaf_control_server sheaf_control_server;

struct sheaf_control_server {
    int port;
    /* Gives the next request that is well-formed and has the secret, or NULL after `timeout`. */
    sheaf_request *(*next)(sheaf_control_server *self, double timeout);
    /* Cancels the requests that have not been answered. */
    void (*free)(sheaf_control_server *self);
};
