/* The provider `cuda`. It needs no card until its kernels run. */
#pragma once

#include "graph/providers/provider.h"

/* What the card holds, besides a worker's caches. */
typedef struct {
    bool dense, tables;
} sheaf_card_holdings;

/* It takes those of a worker's nodes in `graph` that it has a kernel for, and that compute on
 * weights. What follows from a batch alone stays on the host, which is ahead of the card. The
 * caller frees its `data`. */
sheaf_provider sheaf_provider_cuda(const sheaf_graph *graph, sheaf_card_holdings holdings);
