/* The serving loop. A server has no logic of its own: it runs its part of whichever graph the
 * workers are running. */
#pragma once

#include "graph/exec/executor.h"
#include "rpc/exchange.h"

typedef struct {
    sheaf_exchange *exchange;
    sheaf_executor *train, *evaluate;
    bool (*save)(void *data, int64_t step, GError **error);
    void *data;
} sheaf_server;

/* Returns once the workers finish, with their last step in `*steps`. */
bool sheaf_serve(const sheaf_server *server, int64_t *steps, GError **error);
