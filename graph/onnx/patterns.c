#include "graph/onnx/patterns.h"

#include <string.h>

#include "graph/onnx/convert.h"

static sheaf_value behind_views(const sheaf_graph *graph, sheaf_value x) {
    for (const sheaf_node *view; (view = sheaf_graph_source(graph, x, &sheaf_op_regroup)
                                             ?: sheaf_graph_source(graph, x, &sheaf_op_reshape));)
        x = view->edges[0];
    return x;
}

/* Input `input` of the `op` behind x. */
static sheaf_value operand(const sheaf_graph *graph, sheaf_value x, const sheaf_op *op, int input) {
    const sheaf_node *node = sheaf_graph_source(graph, x, op);
    return node ? node->edges[input] : SHEAF_NO_VALUE;
}

sheaf_value sheaf_pattern_bias(sheaf_graph *graph, sheaf_value x, sheaf_value bias) {
    const sheaf_node *reshape = sheaf_graph_source(graph, x, &sheaf_op_reshape);
    const sheaf_node *gemm =
        sheaf_graph_source(graph, reshape ? reshape->edges[0] : x, &sheaf_op_gemm);
    sheaf_type whole = sheaf_graph_type(graph, x);
    sheaf_type vector = sheaf_graph_type(graph, bias);
    if (!gemm || gemm->n_in != 2 || vector.rank != 1 || vector.dims[0] < 0 || !whole.rank ||
        vector.dims[0] != gemm->types[0].dims[1] || vector.dims[0] != whole.dims[whole.rank - 1])
        return SHEAF_NO_VALUE;
    sheaf_value y = sheaf_graph_add(graph, gemm->op, SHEAF_IN(gemm->edges[0], gemm->edges[1], bias),
                                    gemm->attrs);
    return reshape
               ? sheaf_graph_add(graph, reshape->op, SHEAF_IN(y, reshape->edges[1]), reshape->attrs)
               : y;
}

static bool has_fields(sheaf_type v) {
    return v.dtype == SHEAF_F32 && v.rank == 3 && v.dims[1] > 0 && v.dims[2] > 0;
}

/* Takes a constant factor off x. */
static sheaf_value unscaled(const sheaf_graph *graph, sheaf_value x, double *factor) {
    for (int i = 0; i < 2; i++)
        if (sheaf_onnx_is_number(graph, operand(graph, x, &sheaf_op_mul, i), factor))
            return operand(graph, x, &sheaf_op_mul, !i);
    if (!sheaf_onnx_is_number(graph, operand(graph, x, &sheaf_op_div, 1), factor)) return x;
    *factor = 1 / *factor;
    return operand(graph, x, &sheaf_op_div, 0);
}

static sheaf_value summed_fields(const sheaf_graph *graph, sheaf_value x) {
    return operand(graph, behind_views(graph, x), &sheaf_op_field_sum, 0);
}

static sheaf_value fm_term(sheaf_graph *graph, sheaf_value x, unsigned axes) {
    double factor = 1;
    sheaf_value difference = unscaled(graph, x, &factor);
    sheaf_value sides[] = {operand(graph, difference, &sheaf_op_sub, 0),
                           operand(graph, difference, &sheaf_op_sub, 1)};
    sheaf_value v = summed_fields(graph, operand(graph, sides[0], &sheaf_op_square, 0));
    if (!sheaf_value_exists(v) ||
        !sheaf_value_equal(v, operand(graph, summed_fields(graph, sides[1]), &sheaf_op_square, 0)))
        return SHEAF_NO_VALUE;
    sheaf_type type = sheaf_graph_type(graph, x);
    sheaf_type fields = sheaf_graph_type(graph, v);
    sheaf_type expected = type.rank == 2 ? SHEAF_TYPE(SHEAF_F32, fields.dims[0], fields.dims[2])
                                         : SHEAF_TYPE(SHEAF_F32, fields.dims[0], 1, fields.dims[2]);
    for (int i = 0; i < 3; i++) {
        sheaf_type part = i < 2 ? sheaf_graph_type(graph, sides[i]) : type;
        if (!sheaf_type_same(&part, &expected) || axes & 1 || !(axes >> (type.rank - 1)))
            return SHEAF_NO_VALUE;
    }
    sheaf_value y = SHEAF_APPLY(graph, sheaf_op_mul, SHEAF_APPLY(graph, sheaf_op_fm, v),
                                sheaf_scalar(graph, (float)(2 * factor)));
    return sheaf_unsqueeze(graph, y, type.rank == 3 ? 2 : 0);
}

sheaf_value sheaf_pattern_sum(sheaf_graph *graph, sheaf_value x, unsigned axes) {
    sheaf_value pairs = fm_term(graph, x, axes);
    sheaf_type type = sheaf_graph_type(graph, x);
    if (sheaf_value_exists(pairs) || !has_fields(type) ||
        !(axes == 2 || (axes == 6 && type.dims[2] == 1)))
        return pairs;
    return sheaf_unsqueeze(graph, SHEAF_APPLY(graph, sheaf_op_field_sum, x), 2);
}

/* Gives v if x is v vᵀ. */
static sheaf_value gram_factor(const sheaf_graph *graph, sheaf_value x) {
    const sheaf_node *node = sheaf_graph_source(graph, x, &sheaf_op_mat_mul);
    bool is_gram = node && sheaf_value_equal(node->edges[0], node->edges[1]) &&
                   !sheaf_attr_int(node->attrs, "transA") &&
                   sheaf_attr_int(node->attrs, "transB") &&
                   has_fields(sheaf_graph_type(graph, node->edges[0]));
    return is_gram ? node->edges[0] : SHEAF_NO_VALUE;
}

static sheaf_value picked_dots(sheaf_graph *graph, sheaf_value v, const sheaf_tensor *index) {
    int64_t fields = sheaf_graph_type(graph, v).dims[1];
    g_autofree int64_t *pairs = g_new(int64_t, index->count);
    bool all_in_order = (int64_t)index->count == fields * (fields - 1) / 2;
    for (size_t i = 0; i < index->count; i++) {
        int64_t at = sheaf_tensor_int(index, i);
        int64_t later = MAX(at / fields, at % fields);
        int64_t earlier = MIN(at / fields, at % fields);
        if (at < 0 || later >= fields || earlier == later) return SHEAF_NO_VALUE;
        pairs[i] = later * (later - 1) / 2 + earlier;
        all_in_order &= pairs[i] == (int64_t)i;
    }
    sheaf_value dots = SHEAF_APPLY(graph, sheaf_op_dots, v);
    return all_in_order ? dots
                        : sheaf_take(graph, dots,
                                     sheaf_constant_ints(graph, pairs, (int)index->count), 1, 2);
}

/* Exporters index with the examples either first or, after a transposition, last. */
sheaf_value sheaf_pattern_take(sheaf_graph *graph, sheaf_value x, sheaf_value index, int from,
                               int to) {
    sheaf_value source = behind_views(graph, x);
    const sheaf_node *moved = sheaf_graph_source(graph, source, &sheaf_op_transpose);
    sheaf_value v = gram_factor(graph, moved ? moved->edges[0] : source);
    sheaf_tensor places = sheaf_graph_constant(graph, index);
    sheaf_type type = sheaf_graph_type(graph, x);
    sheaf_type fields = sheaf_graph_type(graph, v);
    if (!sheaf_value_exists(v) || !places.count || places.type.rank != 1 ||
        fields.dims[1] > INT16_MAX || from != !moved || to != type.rank - !from ||
        sheaf_type_span(&type, from, to) != fields.dims[1] * fields.dims[1] ||
        (moved && ((const int64_t *)sheaf_attr_data(moved->attrs, "order"))[2] != 0))
        return SHEAF_NO_VALUE;
    sheaf_value dots = picked_dots(graph, v, &places);
    return moved && sheaf_value_exists(dots) ? sheaf_transpose(graph, dots, (int64_t[]){1, 0})
                                             : dots;
}
