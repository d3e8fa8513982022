/* Accepts connections for a gRPC server, up to a limit, which gRPC's own listener does not have. */
#pragma once

#include "base/error.h"
#include "rpc/grpc_message.h"

typedef struct sheaf_grpc_listener sheaf_grpc_listener;

/* Takes a listening socket, and serves it without encryption, on a thread of its own. The server
 * has been started. A connection past the limit is closed at once. */
sheaf_grpc_listener *sheaf_grpc_listener_new(int socket, grpc_server *server, int most_connections);
/* Closes that socket, and leaves the connections to the server. */
void sheaf_grpc_listener_free(sheaf_grpc_listener *listener);
