/* Short ways to add the common nodes, for models, gradient rules and passes. */
#pragma once

#include "graph/ir/update.h"
#include "graph/ops/ops.h"

/* Adds a node without attributes. */
#define SHEAF_APPLY(graph, op, ...) sheaf_graph_add(graph, &(op), SHEAF_IN(__VA_ARGS__), NULL)
/* Adds a node without attributes by the op's short name, in a gradient rule whose sheaf_grad is
 * `g`. */
#define SHEAF_GRAD(name, ...) SHEAF_APPLY(g->graph, sheaf_op_##name, __VA_ARGS__)

/* Inputs and outputs are found by `name` alone, whatever the scope. Asking for an input a second
 * time gives the same node. */
sheaf_value sheaf_input(sheaf_graph *graph, const char *name, sheaf_type type);
void sheaf_fetch(sheaf_graph *graph, const char *name, sheaf_value value);

sheaf_value sheaf_scalar(sheaf_graph *graph, float value);
sheaf_value sheaf_constant_ints(sheaf_graph *graph, const int64_t *values, int count);

/* A dense variable that starts as `fill` + U(-scale, scale). */
sheaf_value sheaf_variable(sheaf_graph *graph, const char *name, sheaf_type type, uint64_t seed,
                           double fill, double scale);

/* A table whose rows start with `random` draws from N(0, deviation), then zeros. */
sheaf_value sheaf_table_variable(sheaf_graph *graph, const char *name, int64_t width, uint64_t seed,
                                 int64_t random, double deviation);

sheaf_value sheaf_gemm(sheaf_graph *graph, sheaf_values inputs, bool trans_a, bool trans_b);
sheaf_value sheaf_reshape(sheaf_graph *graph, sheaf_value x, const int64_t *shape, int rank);

/* Each of these gives `x` itself where there is nothing to do. Bit i of `axes` is axis i. */
sheaf_value sheaf_cast(sheaf_graph *graph, sheaf_value x, sheaf_dtype dtype);
sheaf_value sheaf_sum_to(sheaf_graph *graph, sheaf_value x, sheaf_value like);
sheaf_value sheaf_reduce(sheaf_graph *graph, const sheaf_op *op, sheaf_value x, unsigned axes);
sheaf_value sheaf_transpose(sheaf_graph *graph, sheaf_value x, const int64_t *order);
sheaf_value sheaf_regroup(sheaf_graph *graph, sheaf_value x, const int64_t *ends, int rank);
sheaf_value sheaf_squeeze(sheaf_graph *graph, sheaf_value x, unsigned axes);
sheaf_value sheaf_unsqueeze(sheaf_graph *graph, sheaf_value x, unsigned axes); /* of the result */

/* The sizes of axes [from, to), as an i64 vector. */
sheaf_value sheaf_sizes(sheaf_graph *graph, sheaf_value x, int from, int to);
sheaf_value sheaf_take(sheaf_graph *graph, sheaf_value x, sheaf_value index, int from, int to);

/* Each of these two gives a lone input back unchanged. */
sheaf_value sheaf_concat(sheaf_graph *graph, sheaf_values inputs, int axis);
sheaf_value sheaf_sum(sheaf_graph *graph, sheaf_values inputs);

/* Each gives the first of `count` outputs. */
sheaf_value sheaf_split(sheaf_graph *graph, sheaf_value x, int axis, const int64_t *sizes,
                        int count);
sheaf_value sheaf_split_rows(sheaf_graph *graph, sheaf_value x, sheaf_value sizes, int count);

/* Looks up each distinct id once. Gather(rows, index) has a row for every id. */
typedef struct {
    sheaf_value rows, index;
} sheaf_found;

sheaf_found sheaf_lookup(sheaf_graph *graph, sheaf_value table, sheaf_value ids, bool training);

/* The same where the id 0 is padding, which reads as zeros and never reaches the table. */
sheaf_found sheaf_lookup_padded(sheaf_graph *graph, sheaf_value table, sheaf_value ids,
                                bool training);

/* Adds up the rows of equal ids, in order of appearance. */
sheaf_gradient sheaf_merge(sheaf_graph *graph, sheaf_value ids, sheaf_value rows);

/* Adds an update and its Mean. */
sheaf_value sheaf_update_add(sheaf_graph *graph, const sheaf_update *update);
