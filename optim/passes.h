/* The passes that add optimizers and their fan-in. graph/passes/passes.h has the rest. */
#pragma once

#include "graph/losses/head.h"
#include "graph/models/models.h"
#include "graph/ops/ops.h"
#include "optim/optimizer.h"

typedef struct {
    sheaf_heads heads;
    sheaf_optimizer dense, sparse;
    int64_t admit_after, evict_after; /* for the tables that train; see graph/exec/store.h */
} sheaf_objective;

/* Turns a forward model into a training step.
 * Needs:   a model whose graph has not been settled, since it names values by index.
 * Gives:   the heads' weighted losses summed over the slice, as an output; gradient nodes; and for
 *          each variable that the loss depends on, or that follows a statistic, a mean and an
 * update. Refuses: an op without a gradient on the way to the loss. */
bool sheaf_pass_differentiate(sheaf_model *model, const sheaf_objective *objective, GError **error);

/* Joins the data-parallel workers on each server.
 * Needs:   a graph whose nodes have owners. With one copy of it, there is nothing to do.
 * Gives:   in front of each update's mean, a sum over workers in rank order; for a table, the
 *          concatenation of ids and of rows and a merge of equal ids; and the first worker's step
 *          and example count. Any other server node that reads a worker's value runs once for
 *          each worker, unless it mixes examples. */
bool sheaf_pass_accumulate(sheaf_graph *graph, GError **error);
