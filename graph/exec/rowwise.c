#include "graph/exec/rowwise.h"

enum { MOST_TENSORS = 1024 }; /* a tile's copies of them are on the stack */

static bool is_fixed_from(const sheaf_type *type, int axis) {
    while (axis < type->rank && type->dims[axis] >= 0) axis++;
    return axis >= type->rank;
}

int64_t sheaf_rows_per_example(const sheaf_type *type) {
    return type->rank && is_fixed_from(type, 1) ? sheaf_dim_batches(type->dims[0]) : 0;
}

static bool is_indexed(const sheaf_node *node, int input) {
    return !input && sheaf_node_is(node, SHEAF_OP_INDEXES);
}

bool sheaf_input_is_tiled(const sheaf_graph *graph, const sheaf_node *node, int input) {
    sheaf_type type = sheaf_graph_type(graph, node->edges[input]);
    return !is_indexed(node, input) && sheaf_rows_per_example(&type);
}

static bool is_rowwise(const sheaf_graph *graph, const sheaf_node *node) {
    if (node->runs_alone || !node->op->is_rowwise || !node->op->is_rowwise(node->attrs) ||
        node->n_in + node->n_out > MOST_TENSORS)
        return false;
    for (int i = 0; i < node->n_out; i++)
        if (!sheaf_rows_per_example(&node->types[i])) return false;
    for (int i = 0; i < node->n_in; i++) {
        sheaf_type type = sheaf_graph_type(graph, node->edges[i]);
        if (!is_indexed(node, i) && !sheaf_rows_per_example(&type) && !is_fixed_from(&type, 0))
            return false;
    }
    return true;
}

bool *sheaf_graph_rowwise_nodes(const sheaf_graph *graph) {
    bool *rowwise = g_new(bool, (size_t)graph->n_nodes + 1);
    for (int i = 0; i < graph->n_nodes; i++) rowwise[i] = is_rowwise(graph, graph->nodes[i]);
    return rowwise;
}

/* Shape rules check the values of indices, so those must be complete. */
bool sheaf_edge_is_early(const sheaf_graph *graph, const bool *rowwise, int index, int edge) {
    const sheaf_node *node = graph->nodes[index];
    sheaf_value source = node->edges[edge];
    if (edge >= node->n_in) return source.output == SHEAF_EDGE_TILE;
    if (!rowwise[source.node]) return false;
    if (!sheaf_node_reads_value(node, edge)) return !node->runs_alone;
    sheaf_dtype dtype = sheaf_graph_type(graph, source).dtype;
    return rowwise[index] && sheaf_input_is_tiled(graph, node, edge) &&
           (dtype == SHEAF_F32 || dtype == SHEAF_BOOL);
}
