/* The control plane's client, over gRPC. */
#pragma once

#include "rpc/access.h"
#include "rpc/control.h"

sheaf_control_client *sheaf_control_client_new(const char *address, const sheaf_access *access);
