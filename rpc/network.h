/* How a process reaches the others, on both planes. The coordinator, the supervisors and their
 * members are given one, so that the tests can run them on a simulated network. */
#pragma once

#include "rpc/address.h"
#include "rpc/control.h"
#include "rpc/socket.h"

typedef struct sheaf_network sheaf_network;

struct sheaf_network {
    sheaf_control_server *(*listen)(sheaf_network *self, const char *host, int port,
                                    const sheaf_access *access, GError **error);
    sheaf_control_client *(*dial)(sheaf_network *self, const char *address,
                                  const sheaf_access *access);
    sheaf_transport *(*open_transport)(sheaf_network *self, const sheaf_socket_options *options,
                                       GError **error);
    sheaf_probe (*probe)(sheaf_network *self, const char *address);
};

/* gRPC and ZeroMQ, over TCP. */
sheaf_network *sheaf_tcp_network(void);
