/* One life of a worker or a server: it joins, connects, runs and reports, generation after
 * generation. */
#pragma once

#include <stdatomic.h>

#include "graph/base/error.h"
#include "graph/ir/layout.h"

/* What its node tells it. The job and its parsed data are in `folder`. */
typedef struct {
    const char *folder, *coordinator, *secret;
    const char *address; /* to take tensors at */
    sheaf_label label;
    uint32_t life;
    int threads;
} sheaf_orders;

/* `signal` may be NULL. */
bool sheaf_run_member(const sheaf_orders *orders, const atomic_int *signal, GError **error);
