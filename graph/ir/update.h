/* The form of every update in a graph, which lets passes move one without knowing its optimizer:
 *
 *     Update(variable, step, [ids,] Mean(examples, gradient))
 *
 * The gradient is a sum over examples. Only a table's update has ids, one for each gradient row. */
#pragma once

#include "graph/ir/graph.h"

/* A gradient is dense, or sparse: `values` has one row for each of the distinct `ids`. */
typedef struct {
    sheaf_value values;
    sheaf_value ids; /* absent in a dense one */
} sheaf_gradient;

typedef struct {
    const sheaf_op *op;
    const sheaf_attr *attrs;
    sheaf_value variable, step, examples;
    sheaf_gradient gradient;
} sheaf_update;

/* Takes apart the update at `node`. */
static inline sheaf_update sheaf_update_read(const sheaf_graph *graph, int node) {
    const sheaf_node *update = graph->nodes[node];
    const sheaf_node *mean = graph->nodes[update->edges[update->n_in - 1].node];
    return (sheaf_update){
        .op = update->op,
        .attrs = update->attrs,
        .variable = update->edges[0],
        .step = update->edges[1],
        .examples = mean->edges[0],
        .gradient = {mean->edges[1], update->n_in == 4 ? update->edges[2] : SHEAF_NO_VALUE},
    };
}
