/* The control plane's server, over gRPC. */
#pragma once

#include "rpc/access.h"
#include "rpc/control.h"

/* Listens on an interface's address, at a free port if `port` is 0. */
sheaf_control_server *sheaf_control_server_new(const char *host, int port,
                                               const sheaf_access *access, GError **error);
