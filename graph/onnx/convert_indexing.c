/* Converters for ops that pick elements. Most become an index and a Take. */
#include <string.h>

#include "graph/onnx/convert.h"
#include "graph/onnx/patterns.h"

static sheaf_value take(sheaf_onnx_node *n, sheaf_value x, sheaf_value index, int from, int to) {
    sheaf_value special = sheaf_pattern_take(n->graph, x, index, from, to);
    return sheaf_value_exists(special) ? special : sheaf_take(n->graph, x, index, from, to);
}

static sheaf_value look_up(sheaf_onnx_node *n, int table, sheaf_value ids, bool padded) {
    sheaf_found found = (padded ? sheaf_lookup_padded : sheaf_lookup)(
        n->graph, (sheaf_value){table, 0}, ids, n->import->mode == SHEAF_IMPORT_TRAIN);
    sheaf_value rows = APPLY(gather, found.rows, found.index);
    if (n->x.rank == 2) return rows;
    sheaf_value sizes[] = {sheaf_sizes(n->graph, rows, 0, sheaf_graph_type(n->graph, ids).rank),
                           sheaf_sizes(n->graph, n->in[0], 1, n->x.rank)};
    return sheaf_onnx_reshape(n->graph, rows, (sheaf_values){sizes, 2});
}

/* Ids that pick a parameter's rows are checked as nn.Embedding checks them: none may be negative.
 */
static sheaf_value gather(sheaf_onnx_node *n) {
    int axis = sheaf_onnx_axis(n, sheaf_onnx_int(n, "axis", 0), n->x.rank);
    sheaf_value index = sheaf_cast(n->graph, n->in[1], SHEAF_I64);
    const sheaf_node *parameter = sheaf_graph_source(n->graph, n->in[0], &sheaf_op_placeholder)
                                      ?: sheaf_graph_source(n->graph, n->in[0], &sheaf_op_variable);
    if (!parameter || axis || sheaf_graph_constant(n->graph, index).data)
        return take(n, n->in[0], index, axis, axis + 1);
    int table = (int)sheaf_attr_int(parameter->attrs, "table");
    if (table && sheaf_attr_int(parameter->attrs, "grows"))
        return look_up(n, table - 1, index, true);
    index = sheaf_graph_add(
        n->graph, &sheaf_op_row_ids, SHEAF_IN(index),
        SHEAF_ATTRS(SHEAF_INT("rows", n->x.dims[0]),
                    SHEAF_TEXT("table", sheaf_attr_data(parameter->attrs, "name"))));
    return table ? look_up(n, table - 1, index, false)
                 : sheaf_take(n->graph, n->in[0], index, 0, 1);
}

static sheaf_value element_index(sheaf_onnx_node *n, sheaf_value index, int64_t default_axis) {
    int axis = sheaf_onnx_axis(n, sheaf_onnx_int(n, "axis", default_axis), n->x.rank);
    return sheaf_graph_add(n->graph, &sheaf_op_element_index,
                           SHEAF_IN(n->in[0], sheaf_cast(n->graph, index, SHEAF_I64)),
                           SHEAF_ATTRS(SHEAF_INT("axis", axis)));
}

/* Sets `*axes` to the number of x's axes that the index counts over. */
static sheaf_value tuple_index(sheaf_onnx_node *n, int *axes) {
    int64_t shared = sheaf_onnx_int(n, "batch_dims", 0);
    sheaf_value tuples = sheaf_cast(n->graph, n->in[1], SHEAF_I64);
    sheaf_value index = sheaf_graph_add(n->graph, &sheaf_op_tuple_index, SHEAF_IN(n->in[0], tuples),
                                        SHEAF_ATTRS(SHEAF_INT("batch_dims", shared)));
    sheaf_type type = sheaf_graph_type(n->graph, tuples);
    *axes = sheaf_value_exists(index) ? (int)(shared + type.dims[type.rank - 1]) : 0;
    return index;
}

static sheaf_value gather_elements(sheaf_onnx_node *n) {
    return sheaf_take(n->graph, n->in[0], element_index(n, n->in[1], 0), 0, n->x.rank);
}

static sheaf_value gather_nd(sheaf_onnx_node *n) {
    int axes = 0;
    sheaf_value index = tuple_index(n, &axes);
    return take(n, n->in[0], index, 0, axes);
}

/* ScatterElements, and as its variant ScatterND. Unless they add, each row comes from x or from the
 * updates. */
static sheaf_value scatter(sheaf_onnx_node *n) {
    const char *reduction = sheaf_onnx_text(n, "reduction", "none");
    bool adds = g_str_equal(reduction, "add") && n->x.dtype == SHEAF_F32 &&
                sheaf_graph_type(n->graph, n->in[2]).dtype == SHEAF_F32;
    if (!adds && !g_str_equal(reduction, "none"))
        return sheaf_onnx_refuse(n, "a reduction other than add, of float32, is not supported");
    int axes = n->x.rank;
    sheaf_value places =
        n->converter->variant ? tuple_index(n, &axes) : element_index(n, n->in[1], 0);
    if (adds)
        return APPLY(add, n->in[0],
                     sheaf_graph_add(n->graph, &sheaf_op_take_grad,
                                     SHEAF_IN(n->in[0], places, n->in[2]),
                                     SHEAF_ATTRS(SHEAF_INT("from", 0), SHEAF_INT("to", axes))));
    int listed = sheaf_graph_type(n->graph, places).rank;
    sheaf_value rows[] = {
        sheaf_regroup(n->graph, n->in[0], (int64_t[]){axes, n->x.rank}, 2),
        sheaf_regroup(n->graph, n->in[2], (int64_t[]){listed, listed + n->x.rank - axes}, 2)};
    sheaf_value y = sheaf_take(n->graph, sheaf_concat(n->graph, (sheaf_values){rows, 2}, 0),
                               APPLY(scatter_index, rows[0], places), 0, 1);
    return sheaf_onnx_reshape(n->graph, y, SHEAF_IN(sheaf_sizes(n->graph, n->in[0], 0, n->x.rank)));
}

static sheaf_value top_k(sheaf_onnx_node *n) {
    bool varies = sheaf_value_exists(n->in[1]) && !sheaf_graph_constant(n->graph, n->in[1]).data;
    sheaf_ints k = varies ? (sheaf_ints){&(int64_t){0}, 1} : sheaf_onnx_ints(n, "k", 1);
    if (k.count != 1) return sheaf_onnx_refuse(n, "it needs one k");
    n->out[1] = sheaf_graph_add(
        n->graph, &sheaf_op_top_k, (sheaf_values){n->in, 1 + varies},
        SHEAF_ATTRS(SHEAF_INT("axis", sheaf_onnx_axis(n, sheaf_onnx_int(n, "axis", -1), n->x.rank)),
                    SHEAF_INT("k", *k.values),
                    SHEAF_INT("least", !sheaf_onnx_int(n, "largest", 1))));
    return sheaf_take(n->graph, n->in[0], element_index(n, n->out[1], -1), 0, n->x.rank);
}

static sheaf_value element(sheaf_onnx_node *n, sheaf_value vector, int place) {
    return sheaf_take(n->graph, vector, sheaf_onnx_number(n, place, SHEAF_I64), 0, 1);
}

/* The axes in input `input`, or the first `otherwise`. Gives their number. */
static int listed_axes(sheaf_onnx_node *n, int input, int64_t otherwise, int *axes) {
    sheaf_ints given = sheaf_onnx_ints(n, "axes", input);
    int64_t count = given.count < 0 ? otherwise : given.count;
    if (count < 0 || count > n->x.rank)
        sheaf_onnx_refuse(n, "its lists must have one entry for each axis that they name");
    for (int i = 0; i < count && !n->graph->error; i++)
        axes[i] = given.count < 0 ? i : sheaf_onnx_axis(n, given.values[i], n->x.rank);
    return n->graph->error ? 0 : (int)count;
}

static bool is_between(const sheaf_onnx_node *n, sheaf_value value, double least, double most) {
    double number = 0;
    return sheaf_onnx_is_number(n->graph, value, &number) && number >= least && number <= most;
}

static bool is(const sheaf_onnx_node *n, sheaf_value value, double number) {
    return is_between(n, value, number, number);
}

static sheaf_value slice(sheaf_onnx_node *n) {
    int axes[SHEAF_MAX_RANK];
    int count = listed_axes(n, 3, sheaf_graph_type(n->graph, n->in[1]).dims[0], axes);
    sheaf_value y = n->in[0];
    for (int i = 0; i < count; i++) {
        sheaf_value start = element(n, n->in[1], i);
        sheaf_value end = element(n, n->in[2], i);
        sheaf_value step = sheaf_value_exists(n->in[4]) ? element(n, n->in[4], i)
                                                        : sheaf_onnx_number(n, 1, SHEAF_I64);
        if (is(n, start, 0) && is(n, step, 1) && is_between(n, end, INT32_MAX, INFINITY)) continue;
        sheaf_value index =
            sheaf_graph_add(n->graph, &sheaf_op_slice_index, SHEAF_IN(y, start, end, step),
                            SHEAF_ATTRS(SHEAF_INT("axis", axes[i])));
        y = sheaf_take(n->graph, y, index, axes[i], axes[i] + 1);
    }
    return y;
}

static sheaf_value pad_axis(sheaf_onnx_node *n, sheaf_value x, int axis, sheaf_pad_mode mode,
                            sheaf_value before, sheaf_value after) {
    sheaf_value index =
        sheaf_graph_add(n->graph, &sheaf_op_pad_index, SHEAF_IN(x, before, after),
                        SHEAF_ATTRS(SHEAF_INT("axis", axis), SHEAF_INT("mode", mode)));
    return sheaf_take(n->graph, x, index, axis, axis + 1);
}

/* 0, 1, 2, ... along `axis` of x, shaped to broadcast against it. */
static sheaf_value places_along(sheaf_onnx_node *n, sheaf_value x, int axis) {
    if (n->graph->error) return SHEAF_NO_VALUE;
    sheaf_value size = sheaf_sizes(n->graph, x, axis, axis + 1);
    sheaf_value line =
        APPLY(range, sheaf_onnx_number(n, 0, SHEAF_I64), size, sheaf_onnx_number(n, 1, SHEAF_I64));
    return sheaf_unsqueeze(n->graph, line, (1U << (n->x.rank - axis)) - 2);
}

static sheaf_value pad(sheaf_onnx_node *n) {
    const char *mode = sheaf_onnx_text(n, "mode", "constant");
    if (!g_strv_contains((const char *[]){"constant", "edge", "reflect", "wrap", NULL}, mode))
        return sheaf_onnx_refuse(n, "its mode is unknown");
    sheaf_value fill = sheaf_value_exists(n->in[2])
                           ? sheaf_regroup(n->graph, n->in[2], (int64_t[]){0}, 0)
                           : sheaf_onnx_number(n, 0, n->x.dtype);
    int axes[SHEAF_MAX_RANK];
    int count = listed_axes(n, 3, n->x.rank, axes);
    sheaf_value y = n->in[0];
    for (int i = 0; i < count && !n->graph->error; i++) {
        sheaf_value before = element(n, n->in[1], i);
        sheaf_value after = element(n, n->in[1], count + i);
        if (is(n, before, 0) && is(n, after, 0)) continue;
        sheaf_value end = APPLY(add, before, sheaf_sizes(n->graph, y, axes[i], axes[i] + 1));
        y = pad_axis(n, y, axes[i],
                     *mode == 'r'   ? SHEAF_PAD_REFLECT
                     : *mode == 'w' ? SHEAF_PAD_WRAP
                                    : SHEAF_PAD_EDGE,
                     before, after);
        if (*mode != 'c') continue;
        sheaf_value places = places_along(n, y, axes[i]);
        y = APPLY(
            where,
            APPLY(logical_and, APPLY(less_or_equal, before, places), APPLY(less, places, end)), y,
            fill);
    }
    return y;
}

static sheaf_value tile(sheaf_onnx_node *n) {
    sheaf_value y = n->in[0];
    for (int axis = 0; axis < n->x.rank && !n->graph->error; axis++) {
        sheaf_value repeats = element(n, n->in[1], axis);
        if (is(n, repeats, 1)) continue;
        sheaf_value size = sheaf_sizes(n->graph, y, axis, axis + 1);
        y = pad_axis(n, y, axis, SHEAF_PAD_WRAP, sheaf_onnx_number(n, 0, SHEAF_I64),
                     APPLY(sub, APPLY(mul, size, repeats), size));
    }
    return y;
}

static sheaf_value trilu(sheaf_onnx_node *n) {
    if (n->x.rank < 2) return sheaf_onnx_refuse(n, "its input must have two axes or more");
    sheaf_value diagonal = APPLY(sub, places_along(n, n->in[0], n->x.rank - 1),
                                 places_along(n, n->in[0], n->x.rank - 2));
    sheaf_value k = sheaf_value_exists(n->in[1]) ? n->in[1] : sheaf_onnx_number(n, 0, SHEAF_I64);
    sheaf_value kept = sheaf_onnx_int(n, "upper", 1) ? APPLY(less_or_equal, k, diagonal)
                                                     : APPLY(less_or_equal, diagonal, k);
    return APPLY(where, kept, n->in[0], sheaf_onnx_number(n, 0, n->x.dtype));
}

static sheaf_value eye_like(sheaf_onnx_node *n) {
    sheaf_dtype dtype = n->x.dtype;
    if (n->x.rank != 2) return sheaf_onnx_refuse(n, "its input must be a matrix");
    if (sheaf_onnx_attribute(n, "dtype"))
        sheaf_onnx_dtype(sheaf_onnx_int(n, "dtype", 0), &dtype, &n->graph->error);
    sheaf_value diagonal = APPLY(sub, places_along(n, n->in[0], 1), places_along(n, n->in[0], 0));
    sheaf_value k =
        sheaf_constant(n->graph, SHEAF_SCALAR(SHEAF_I64), &(int64_t){sheaf_onnx_int(n, "k", 0)});
    return sheaf_cast(n->graph, APPLY(equal, diagonal, k), dtype);
}

static sheaf_value one_hot(sheaf_onnx_node *n) {
    int axis = sheaf_onnx_axis(n, sheaf_onnx_int(n, "axis", -1), n->x.rank + 1);
    sheaf_value depth = sheaf_cast(n->graph, n->in[1], SHEAF_I64);
    sheaf_value classes =
        APPLY(range, sheaf_onnx_number(n, 0, SHEAF_I64), depth, sheaf_onnx_number(n, 1, SHEAF_I64));
    classes = sheaf_unsqueeze(n->graph, classes, (2U << (n->x.rank - axis)) - 2);
    sheaf_value ids =
        sheaf_unsqueeze(n->graph, sheaf_cast(n->graph, n->in[0], SHEAF_I64), 1U << axis);
    sheaf_value hot = APPLY(logical_or, APPLY(equal, ids, classes),
                            APPLY(equal, ids, APPLY(sub, classes, depth)));
    return APPLY(where, hot, element(n, n->in[2], 1), element(n, n->in[2], 0));
}

static sheaf_value non_zero(sheaf_onnx_node *n) {
    return APPLY(non_zero, n->in[0]);
}

static sheaf_value unique(sheaf_onnx_node *n) {
    bool flat = !sheaf_onnx_attribute(n, "axis");
    int axis = flat ? 0 : sheaf_onnx_axis(n, sheaf_onnx_int(n, "axis", 0), n->x.rank);
    sheaf_value x = flat ? sheaf_regroup(n->graph, n->in[0], (int64_t[]){n->x.rank}, 1) : n->in[0];
    sheaf_value firsts = sheaf_graph_add(
        n->graph, &sheaf_op_unique, SHEAF_IN(x),
        SHEAF_ATTRS(SHEAF_INT("axis", axis), SHEAF_INT("sorted", sheaf_onnx_int(n, "sorted", 1))));
    for (int i = 0; i < 3; i++) n->out[1 + i] = sheaf_output(firsts, i);
    return sheaf_take(n->graph, x, firsts, axis, axis + 1);
}

const sheaf_converter sheaf_indexing_converters[] = {
    SHEAF_CONVERTER("Gather", 1, gather),
    SHEAF_CONVERTER("GatherElements", 11, gather_elements),
    SHEAF_CONVERTER("GatherND", 11, gather_nd),
    SHEAF_CONVERTER("Slice", 10, slice),
    SHEAF_CONVERTER("Pad", 11, pad),
    SHEAF_CONVERTER("Tile", 6, tile),
    SHEAF_CONVERTER("Trilu", 14, trilu),
    SHEAF_CONVERTER("ScatterElements", 11, scatter),
    {"ScatterND", 11, scatter, NULL, 1},
    SHEAF_CONVERTER("TopK", 10, top_k),
    SHEAF_CONVERTER("EyeLike", 9, eye_like),
    SHEAF_CONVERTER("OneHot", 11, one_hot),
    SHEAF_CONVERTER("NonZero", 9, non_zero),
    SHEAF_CONVERTER("Unique", 11, unique),
    {0},
};
