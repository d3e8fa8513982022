/* Whether a process may open enough files for its connections. gRPC and ZeroMQ leave a connection
 * unanswered when they cannot accept it, so a limit that is too low must be found beforehand. */
#pragma once

#include "base/error.h"
#include "graph/ir/layout.h"

/* A `local` coordinator also runs every supervisor, and with `in_process` every member. */
bool sheaf_descriptors_check_coordinator(sheaf_layout layout, bool local, bool in_process,
                                         GError **error);
bool sheaf_descriptors_check_member(sheaf_layout layout, int process, int endpoints,
                                    GError **error);
