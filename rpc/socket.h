/* The transport over ZeroMQ: one socket, for one generation. It both listens and dials, so a pair
 * of peers shares one TCP connection and a wait needs no polling. It belongs to one thread. */
#pragma once

#include "graph/ir/layout.h"
#include "rpc/access.h"
#include "rpc/transport.h"

typedef struct {
    sheaf_layout layout;
    int self;
    const char *address; /* as peers reach it; port 0 takes a free one */
    sheaf_access access;
    double peer_timeout;            /* seconds */
    const atomic_bool *interrupted; /* any thread may set it to end a wait */
} sheaf_socket_options;

typedef struct sheaf_socket sheaf_socket;

sheaf_socket *sheaf_socket_new(const sheaf_socket_options *options, GError **error);
/* Drops what is still unsent, and lets go of every sheaf_outgoing. */
void sheaf_socket_free(sheaf_socket *socket);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_socket, sheaf_socket_free)

/* Its address, with the port that it took. */
const char *sheaf_socket_endpoint(const sheaf_socket *socket);

sheaf_transport *sheaf_socket_transport(sheaf_socket *socket);
