#include "graph/ops/build.h"

#include <string.h>

static sheaf_value name_unscoped(sheaf_graph *graph, sheaf_value value, const char *name) {
    if (sheaf_value_exists(value)) {
        g_free(graph->nodes[value.node]->name);
        graph->nodes[value.node]->name = g_strdup(name);
    }
    return value;
}

sheaf_value sheaf_input(sheaf_graph *graph, const char *name, sheaf_type type) {
    for (int i = 0; i < graph->n_nodes; i++)
        if (sheaf_node_is(graph->nodes[i], SHEAF_OP_INPUT) && !strcmp(graph->nodes[i]->name, name))
            return (sheaf_value){i, 0};
    sheaf_value input =
        sheaf_graph_declare(graph, &sheaf_op_input, SHEAF_NO_INPUTS, NULL, &type, 1);
    return name_unscoped(graph, input, name);
}

void sheaf_fetch(sheaf_graph *graph, const char *name, sheaf_value value) {
    name_unscoped(graph, SHEAF_APPLY(graph, sheaf_op_output, value), name);
}

sheaf_value sheaf_scalar(sheaf_graph *graph, float value) {
    return sheaf_constant(graph, SHEAF_SCALAR(SHEAF_F32), &value);
}

sheaf_value sheaf_constant_ints(sheaf_graph *graph, const int64_t *values, int count) {
    return sheaf_constant(graph, SHEAF_TYPE(SHEAF_I64, count), values);
}

static sheaf_value add_state(sheaf_graph *graph, const sheaf_op *op, const char *name,
                             sheaf_type type, const sheaf_attr *attrs) {
    sheaf_value value = sheaf_graph_declare(graph, op, SHEAF_NO_INPUTS, attrs, &type, 1);
    if (!sheaf_value_exists(sheaf_graph_name(graph, value, name))) return value;
    sheaf_node *node = graph->nodes[value.node];
    sheaf_attrs_merge(&node->attrs, SHEAF_ATTRS(SHEAF_TEXT("name", node->name)));
    return value;
}

sheaf_value sheaf_variable(sheaf_graph *graph, const char *name, sheaf_type type, uint64_t seed,
                           double fill, double scale) {
    return add_state(graph, &sheaf_op_variable, name, type,
                     SHEAF_ATTRS(SHEAF_INT("seed", seed), SHEAF_FLOAT("fill", fill),
                                 SHEAF_FLOAT("scale", scale)));
}

sheaf_value sheaf_table_variable(sheaf_graph *graph, const char *name, int64_t width, uint64_t seed,
                                 int64_t random, double deviation) {
    return add_state(graph, &sheaf_op_table, name,
                     SHEAF_TYPE(SHEAF_TABLE, SHEAF_DIM_UNKNOWN, width),
                     SHEAF_ATTRS(SHEAF_INT("seed", seed), SHEAF_INT("random", random),
                                 SHEAF_FLOAT("scale", deviation)));
}

sheaf_value sheaf_gemm(sheaf_graph *graph, sheaf_values inputs, bool trans_a, bool trans_b) {
    return sheaf_graph_add(graph, &sheaf_op_gemm, inputs,
                           SHEAF_ATTRS(SHEAF_INT("transA", trans_a), SHEAF_INT("transB", trans_b)));
}

sheaf_value sheaf_reshape(sheaf_graph *graph, sheaf_value x, const int64_t *shape, int rank) {
    sheaf_value dims = sheaf_constant_ints(graph, shape, rank);
    return SHEAF_APPLY(graph, sheaf_op_reshape, x, dims);
}

sheaf_value sheaf_cast(sheaf_graph *graph, sheaf_value x, sheaf_dtype dtype) {
    if (sheaf_graph_type(graph, x).dtype == dtype) return x;
    return sheaf_graph_add(graph, &sheaf_op_cast, SHEAF_IN(x), SHEAF_ATTRS(SHEAF_INT("to", dtype)));
}

sheaf_value sheaf_sum_to(sheaf_graph *graph, sheaf_value x, sheaf_value like) {
    sheaf_type types[] = {sheaf_graph_type(graph, x), sheaf_graph_type(graph, like)};
    return sheaf_type_same(types, types + 1) ? x : SHEAF_APPLY(graph, sheaf_op_sum_to, x, like);
}

sheaf_value sheaf_reduce(sheaf_graph *graph, const sheaf_op *op, sheaf_value x, unsigned axes) {
    return axes ? sheaf_graph_add(graph, op, SHEAF_IN(x), SHEAF_ATTRS(SHEAF_INT("axes", axes))) : x;
}

sheaf_value sheaf_transpose(sheaf_graph *graph, sheaf_value x, const int64_t *order) {
    int rank = sheaf_graph_type(graph, x).rank;
    const sheaf_node *earlier = sheaf_graph_source(graph, x, &sheaf_op_transpose);
    const int64_t *first = earlier ? sheaf_attr_data(earlier->attrs, "order") : NULL;
    int64_t both[SHEAF_MAX_RANK] = {0};
    bool moves = false;
    for (int i = 0; i < rank; i++) {
        both[i] = first ? first[order[i]] : order[i];
        moves |= both[i] != i;
    }
    if (earlier) x = earlier->edges[0];
    if (!moves) return x;
    return sheaf_graph_add(graph, &sheaf_op_transpose, SHEAF_IN(x),
                           SHEAF_ATTRS(SHEAF_BYTES("order", both, (size_t)rank * sizeof *both)));
}

sheaf_value sheaf_regroup(sheaf_graph *graph, sheaf_value x, const int64_t *ends, int rank) {
    bool changes = rank != sheaf_graph_type(graph, x).rank;
    for (int i = 0; i < rank; i++) changes |= ends[i] != i + 1;
    if (!changes) return x;
    return sheaf_graph_add(graph, &sheaf_op_regroup, SHEAF_IN(x),
                           SHEAF_ATTRS(SHEAF_BYTES("ends", ends, (size_t)rank * sizeof *ends)));
}

sheaf_value sheaf_squeeze(sheaf_graph *graph, sheaf_value x, unsigned axes) {
    int64_t ends[SHEAF_MAX_RANK] = {0};
    int rank = 0;
    for (int axis = 0; axis < sheaf_graph_type(graph, x).rank; axis++)
        if (!(axes >> axis & 1)) ends[rank++] = axis + 1;
    return sheaf_regroup(graph, x, ends, rank);
}

sheaf_value sheaf_unsqueeze(sheaf_graph *graph, sheaf_value x, unsigned axes) {
    int64_t ends[SHEAF_MAX_RANK + 32] = {0};
    int rank = sheaf_graph_type(graph, x).rank + __builtin_popcount(axes);
    for (int axis = 0, used = 0; axis < rank; axis++) ends[axis] = used += !(axes >> axis & 1);
    return sheaf_regroup(graph, x, ends, rank);
}

sheaf_value sheaf_sizes(sheaf_graph *graph, sheaf_value x, int from, int to) {
    sheaf_type type = sheaf_graph_type(graph, x);
    if (sheaf_type_span(&type, from, to) >= 0)
        return sheaf_constant_ints(graph, type.dims + from, to - from);
    return sheaf_graph_add(graph, &sheaf_op_shape, SHEAF_IN(x),
                           SHEAF_ATTRS(SHEAF_INT("from", from), SHEAF_INT("to", to)));
}

sheaf_value sheaf_take(sheaf_graph *graph, sheaf_value x, sheaf_value index, int from, int to) {
    return sheaf_graph_add(graph, &sheaf_op_take, SHEAF_IN(x, sheaf_cast(graph, index, SHEAF_I64)),
                           SHEAF_ATTRS(SHEAF_INT("from", from), SHEAF_INT("to", to)));
}

sheaf_value sheaf_concat(sheaf_graph *graph, sheaf_values inputs, int axis) {
    if (inputs.count == 1) return inputs.values[0];
    return sheaf_graph_add(graph, &sheaf_op_concat, inputs, SHEAF_ATTRS(SHEAF_INT("axis", axis)));
}

sheaf_value sheaf_sum(sheaf_graph *graph, sheaf_values inputs) {
    if (inputs.count == 1) return inputs.values[0];
    return sheaf_graph_add(graph, &sheaf_op_sum, inputs, NULL);
}

sheaf_value sheaf_split(sheaf_graph *graph, sheaf_value x, int axis, const int64_t *sizes,
                        int count) {
    sheaf_value parts = sheaf_constant_ints(graph, sizes, count);
    return sheaf_graph_add(graph, &sheaf_op_split, SHEAF_IN(x, parts),
                           SHEAF_ATTRS(SHEAF_INT("axis", axis), SHEAF_INT("outputs", count)));
}

sheaf_value sheaf_split_rows(sheaf_graph *graph, sheaf_value x, sheaf_value sizes, int count) {
    return sheaf_graph_add(graph, &sheaf_op_split_rows, SHEAF_IN(x, sizes),
                           SHEAF_ATTRS(SHEAF_INT("outputs", count)));
}

static sheaf_value distinct(sheaf_graph *graph, sheaf_value ids) {
    return sheaf_graph_add(graph, &sheaf_op_distinct, SHEAF_IN(ids),
                           SHEAF_ATTRS(SHEAF_INT("shards", 1)));
}

sheaf_found sheaf_lookup(sheaf_graph *graph, sheaf_value table, sheaf_value ids, bool training) {
    sheaf_value once = distinct(graph, ids);
    sheaf_value rows = sheaf_graph_add(graph, &sheaf_op_lookup, SHEAF_IN(table, once),
                                       SHEAF_ATTRS(SHEAF_INT("training", training)));
    return (sheaf_found){rows, sheaf_output(once, 1)};
}

sheaf_found sheaf_lookup_padded(sheaf_graph *graph, sheaf_value table, sheaf_value ids,
                                bool training) {
    sheaf_found found = sheaf_lookup(graph, table, ids, training);
    if (!sheaf_value_exists(found.rows)) return found;
    sheaf_attrs_merge(&graph->nodes[found.index.node]->attrs,
                      SHEAF_ATTRS(SHEAF_INT("padded", true)));
    int64_t width = sheaf_graph_type(graph, table).dims[1];
    g_autofree float *zeros = g_new0(float, (size_t)width);
    sheaf_value padding = sheaf_constant(graph, SHEAF_TYPE(SHEAF_F32, 1, width), zeros);
    return (sheaf_found){sheaf_concat(graph, SHEAF_IN(found.rows, padding), 0), found.index};
}

sheaf_gradient sheaf_merge(sheaf_graph *graph, sheaf_value ids, sheaf_value rows) {
    sheaf_value once = sheaf_graph_name(graph, distinct(graph, ids), "merge_ids");
    sheaf_value merged =
        SHEAF_APPLY(graph, sheaf_op_scatter_add, once, sheaf_output(once, 1), rows);
    return (sheaf_gradient){sheaf_graph_name(graph, merged, "merge_rows"), once};
}

sheaf_value sheaf_update_add(sheaf_graph *graph, const sheaf_update *update) {
    sheaf_value mean = SHEAF_APPLY(graph, sheaf_op_mean, update->examples, update->gradient.values);
    sheaf_graph_name(graph, mean, "mean");
    sheaf_values inputs = sheaf_value_exists(update->gradient.ids)
                              ? SHEAF_IN(update->variable, update->step, update->gradient.ids, mean)
                              : SHEAF_IN(update->variable, update->step, mean);
    return sheaf_graph_name(graph, sheaf_graph_add(graph, update->op, inputs, update->attrs),
                            "update");
}
