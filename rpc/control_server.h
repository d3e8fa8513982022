/* Serves the Coordinator service of rpc/sheaf.proto to one thread, a request at a time. */
#pragma once

#include "graph/base/error.h"
#include "rpc/sheaf.pb-c.h"

typedef struct sheaf_control_server sheaf_control_server;

/* Valid until it is answered, which may be long after it was taken. */
typedef struct sheaf_request sheaf_request;

/* Listens on a free port of `host`. */
sheaf_control_server *sheaf_control_server_new(const char *host, GError **error);
/* Cancels the requests that have not been answered. */
void sheaf_control_server_free(sheaf_control_server *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_control_server, sheaf_control_server_free)

/* "host:port" */
const char *sheaf_control_server_address(const sheaf_control_server *server);

/* Gives the next well-formed request, or NULL after `timeout` seconds. */
sheaf_request *sheaf_control_server_next(sheaf_control_server *server, double timeout);

/* Each method has its own request type, so the message's descriptor tells which was called. */
const ProtobufCMessage *sheaf_request_message(const sheaf_request *request);

void sheaf_request_reply(sheaf_request *request, const ProtobufCMessage *reply);
void sheaf_request_refuse(sheaf_request *request, const char *reason);
