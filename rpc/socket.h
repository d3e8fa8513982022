/* The transport over ZeroMQ: one socket, for one generation. It both listens and dials, so a pair
 * of peers shares one connection and a wait needs no polling. It belongs to one thread. */
#pragma once

#include "graph/ir/layout.h"
#include "rpc/access.h"
#include "rpc/transport.h"

typedef struct {
    sheaf_layout layout;
    int self;            /* its endpoint */
    const char *address; /* as peers reach it; port 0 takes a free one */
    sheaf_access access;
    bool shares_memory;             /* with the peers on its host */
    double peer_timeout;            /* seconds */
    const atomic_bool *interrupted; /* any thread may set it to end a wait */
} sheaf_socket_options;

sheaf_transport *sheaf_socket_new(const sheaf_socket_options *options, GError **error);
