/* The serving loop. A server has no logic of its own: it runs its part of whichever graph the
 * workers are running. */
#pragma once

#include "graph/exec/executor.h"
#include "rpc/exchange.h"

/* Returns once the workers finish, with their last step in `*steps`. */
bool sheaf_serve(sheaf_exchange *exchange, sheaf_executor *train, sheaf_executor *evaluate,
                 int64_t *steps, GError **error);
