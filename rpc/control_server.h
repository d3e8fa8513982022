/* Serves the Coordinator service of rpc/sheaf.proto to one thread, a request at a time. */
#pragma once

#include "rpc/access.h"
#include "rpc/sheaf.pb-c.h"

typedef struct sheaf_control_server sheaf_control_server;

/* Valid until it is answered, which may be long after it was taken. */
typedef struct sheaf_request sheaf_request;

/* Listens on an interface's address, at a free port if `port` is 0. */
sheaf_control_server *sheaf_control_server_new(const char *host, int port,
                                               const sheaf_access *access, GError **error);
/* Cancels the requests that have not been answered. */
void sheaf_control_server_free(sheaf_control_server *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_control_server, sheaf_control_server_free)

int sheaf_control_server_port(const sheaf_control_server *server);

/* Gives the next request that is well-formed and has the secret, or NULL after `timeout` seconds.
 */
sheaf_request *sheaf_control_server_next(sheaf_control_server *server, double timeout);

/* Each method has its own request type, so the message's descriptor tells which was called. */
const ProtobufCMessage *sheaf_request_message(const sheaf_request *request);

void sheaf_request_reply(sheaf_request *request, const ProtobufCMessage *reply);
/* Without a reason, the caller is free to try again. */
void sheaf_request_refuse(sheaf_request *request, const char *reason);
