/* Converters for convolution and pooling, which slide a window over their input. */
#include "graph/onnx/convert.h"

static int64_t spatial(sheaf_onnx_node *n, const char *name, int place, int64_t least) {
    sheaf_ints given = sheaf_onnx_ints(n, name, -1);
    if (given.count <= 0) return least;
    if (place < given.count && given.values[place] >= least && given.values[place] <= INT16_MAX)
        return given.values[place];
    sheaf_onnx_refuse(n, "its %s are invalid", name);
    return least;
}

/* What a window holds where it reaches past the input. */
typedef struct {
    float fill;
    bool repeats_edge; /* the fill is then only for what lies past the pads too */
} outside;

/* Turns spatial axis number `place` of x into two: each window, and the places within it. */
static sheaf_value windows(sheaf_onnx_node *n, sheaf_value x, int place, int64_t kernel,
                           outside beyond) {
    enum { MOST_PLACES = 1 << 20 };
    int64_t size = n->x.dims[2 + place];
    int64_t stride = spatial(n, "strides", place, 1);
    int64_t dilation = spatial(n, "dilations", place, 1);
    if (size < 1 || size > MOST_PLACES || kernel < 1 || kernel > MOST_PLACES)
        return sheaf_onnx_refuse(n, "its spatial sizes must be fixed");
    int64_t reach = (kernel - 1) * dilation;
    int64_t before = spatial(n, "pads", place, 0);
    int64_t padding = before + spatial(n, "pads", n->x.rank - 2 + place, 0);
    const char *auto_pad = sheaf_onnx_text(n, "auto_pad", "");
    if (g_str_has_prefix(auto_pad, "SAME")) {
        padding = MAX((size - 1) / stride * stride + reach + 1 - size, 0);
        before = (padding + g_str_equal(auto_pad, "SAME_LOWER")) / 2;
    }
    int64_t room = size + padding - reach;
    int64_t count = (room + stride - 1) / stride;
    if (sheaf_onnx_int(n, "ceil_mode", 0) && (room - 1) % stride && count * stride < size + before)
        count++;
    if (room < 1 || count * kernel > MOST_PLACES)
        return sheaf_onnx_refuse(n, "its kernel does not fit the input");
    g_autofree int64_t *index = g_new(int64_t, (size_t)(count * kernel));
    g_autofree bool *inside = g_new(bool, (size_t)(count * kernel));
    bool pads = false;
    for (int64_t i = 0; i < count * kernel; i++) {
        int64_t at = i / kernel * stride + i % kernel * dilation - before;
        index[i] = CLAMP(at, 0, size - 1);
        inside[i] = index[i] == at || (beyond.repeats_edge && at < size + padding - before);
        pads |= !inside[i];
    }
    x = sheaf_take(n->graph, x,
                   sheaf_constant(n->graph, SHEAF_TYPE(SHEAF_I64, count, kernel), index),
                   2 + 2 * place, 3 + 2 * place);
    if (!pads) return x;
    sheaf_value mask = sheaf_constant(n->graph, SHEAF_TYPE(SHEAF_BOOL, count, kernel), inside);
    return APPLY(where, sheaf_unsqueeze(n->graph, mask, (1U << (n->x.rank - 1 - place)) - 4), x,
                 sheaf_scalar(n->graph, beyond.fill));
}

/* Splits axis `axis` of a matrix into `groups` equal parts, which become its first axis. */
static sheaf_value by_group(sheaf_onnx_node *n, sheaf_value matrix, int axis, int64_t groups) {
    int64_t parts[] = {groups, sheaf_graph_type(n->graph, matrix).dims[axis] / groups};
    sheaf_value sizes[2];
    sizes[axis] = sheaf_constant_ints(n->graph, parts, 2);
    sizes[!axis] = sheaf_sizes(n->graph, matrix, !axis, !axis + 1);
    sheaf_value split = sheaf_onnx_reshape(n->graph, matrix, (sheaf_values){sizes, 2});
    return axis ? sheaf_transpose(n->graph, split, (int64_t[]){1, 0, 2}) : split;
}

/* Gives [windows, filters]. Each group of filters sees its own part of the channels. */
static sheaf_value filter(sheaf_onnx_node *n, sheaf_value rows, sheaf_value filters,
                          int64_t groups) {
    bool biased = sheaf_value_exists(n->in[2]);
    sheaf_value factors[] = {rows, filters, n->in[2]};
    if (groups == 1) return sheaf_gemm(n->graph, (sheaf_values){factors, 2 + biased}, false, true);
    factors[0] = by_group(n, rows, 1, groups);
    factors[1] = by_group(n, filters, 0, groups);
    sheaf_value y = sheaf_graph_add(n->graph, &sheaf_op_mat_mul, (sheaf_values){factors, 2},
                                    SHEAF_ATTRS(SHEAF_INT("transB", 1)));
    y = sheaf_regroup(n->graph, sheaf_transpose(n->graph, y, (int64_t[]){1, 0, 2}),
                      (int64_t[]){1, 3}, 2);
    return biased ? APPLY(add, y, n->in[2]) : y;
}

/* Gives [batch, windows..., channels, places...], with each of the two for each spatial axis. */
static sheaf_value all_windows(sheaf_onnx_node *n, sheaf_value x, const int64_t *kernel,
                               outside beyond) {
    int axes = n->x.rank - 2;
    int64_t order[SHEAF_MAX_RANK] = {0};
    order[axes + 1] = 1;
    for (int i = 0; i < axes; i++) {
        x = windows(n, x, i, kernel[i], beyond);
        order[1 + i] = 2 + 2 * i;
        order[axes + 2 + i] = 3 + 2 * i;
    }
    return sheaf_transpose(n->graph, x, order);
}

/* From [batch, windows..., channels] to the input's order. */
static sheaf_value channels_first(sheaf_onnx_node *n, sheaf_value y) {
    int64_t order[SHEAF_MAX_RANK] = {0, n->x.rank - 1};
    for (int i = 2; i < n->x.rank; i++) order[i] = i - 1;
    return sheaf_transpose(n->graph, y, order);
}

/* One matrix product for each group, with a row for each window. */
static sheaf_value conv(sheaf_onnx_node *n) {
    sheaf_type w = sheaf_graph_type(n->graph, n->in[1]);
    int axes = n->x.rank - 2;
    int64_t groups = sheaf_onnx_int(n, "group", 1);
    if (axes < 1 || axes > 3 || w.rank != n->x.rank)
        return sheaf_onnx_refuse(n, "it needs one to three spatial axes, also in its weights");
    if (groups != 1 && (groups < 1 || n->x.dims[1] < 1 || w.dims[0] < 1 || n->x.dims[1] % groups ||
                        w.dims[0] % groups))
        return sheaf_onnx_refuse(n,
                                 "its groups must divide a fixed number of channels and filters");
    sheaf_value x = all_windows(n, n->in[0], w.dims + 2, (outside){.fill = 0});
    if (n->graph->error) return SHEAF_NO_VALUE;
    sheaf_value rows = sheaf_regroup(n->graph, x, (int64_t[]){axes + 1, 2 * axes + 2}, 2);
    sheaf_value y =
        filter(n, rows, sheaf_regroup(n->graph, n->in[1], (int64_t[]){1, w.rank}, 2), groups);
    sheaf_value sizes[] = {sheaf_sizes(n->graph, x, 0, axes + 1),
                           sheaf_sizes(n->graph, n->in[1], 0, 1)};
    return channels_first(n, sheaf_onnx_reshape(n->graph, y, (sheaf_values){sizes, 2}));
}

/* Gives [batch, windows..., channels, places]. */
static sheaf_value pooling_windows(sheaf_onnx_node *n, sheaf_value x, outside beyond) {
    sheaf_ints kernel = sheaf_onnx_ints(n, "kernel_shape", -1);
    if (n->x.dtype != SHEAF_F32 || kernel.count < 1 || kernel.count > 3 ||
        kernel.count != n->x.rank - 2)
        return sheaf_onnx_refuse(
            n, "it needs float32 with one to three spatial axes, also in its kernel");
    int64_t ends[SHEAF_MAX_RANK];
    for (int i = 0; i < n->x.rank; i++) ends[i] = i + 1;
    ends[n->x.rank] = n->x.rank + kernel.count;
    x = all_windows(n, x, kernel.values, beyond);
    return n->graph->error ? SHEAF_NO_VALUE : sheaf_regroup(n->graph, x, ends, n->x.rank + 1);
}

/* As in PyTorch, the gradient goes to the first of equal elements. */
static sheaf_value max_pool(sheaf_onnx_node *n) {
    if (n->n_out > 1) return sheaf_onnx_refuse(n, "its output of indices is not supported");
    sheaf_value x = pooling_windows(n, n->in[0], (outside){.fill = -INFINITY});
    if (n->graph->error) return SHEAF_NO_VALUE;
    const sheaf_attr *along = SHEAF_ATTRS(SHEAF_INT("axis", n->x.rank));
    sheaf_value first = sheaf_graph_add(n->graph, &sheaf_op_arg_max, SHEAF_IN(x), along);
    sheaf_value index =
        sheaf_graph_add(n->graph, &sheaf_op_element_index, SHEAF_IN(x, first), along);
    sheaf_value y = sheaf_take(n->graph, x, index, 0, n->x.rank + 1);
    return channels_first(n, sheaf_squeeze(n->graph, y, 1U << n->x.rank));
}

static sheaf_value sum_pool(sheaf_onnx_node *n, sheaf_value x, outside beyond) {
    x = pooling_windows(n, x, beyond);
    if (n->graph->error) return SHEAF_NO_VALUE;
    sheaf_value sums = sheaf_reduce(n->graph, &sheaf_op_reduce_sum, x, 1U << n->x.rank);
    return channels_first(n, sheaf_squeeze(n->graph, sums, 1U << n->x.rank));
}

/* It divides by what the same windows make of ones. */
static sheaf_value average_pool(sheaf_onnx_node *n) {
    sheaf_value sums = sum_pool(n, n->in[0], (outside){.fill = 0});
    if (n->graph->error) return SHEAF_NO_VALUE;
    sheaf_value ones =
        APPLY(expand, sheaf_scalar(n->graph, 1), sheaf_sizes(n->graph, n->in[0], 2, n->x.rank));
    outside uncounted = {.fill = 0, .repeats_edge = sheaf_onnx_int(n, "count_include_pad", 0)};
    return APPLY(div, sums, sum_pool(n, sheaf_unsqueeze(n->graph, ones, 3), uncounted));
}

static sheaf_value global_pool(sheaf_onnx_node *n) {
    if (n->x.rank < 3) return sheaf_onnx_refuse(n, "its input must have three axes or more");
    unsigned axes = (1U << n->x.rank) - 4;
    return n->converter->op ? sheaf_reduce(n->graph, n->converter->op, n->in[0], axes)
                            : sheaf_onnx_mean(n->graph, n->in[0], axes);
}

const sheaf_converter sheaf_window_converters[] = {
    SHEAF_CONVERTER("Conv", 1, conv),
    SHEAF_CONVERTER("MaxPool", 1, max_pool),
    SHEAF_CONVERTER("AveragePool", 1, average_pool),
    SHEAF_CONVERTER("GlobalAveragePool", 1, global_pool),
    {"GlobalMaxPool", 1, global_pool, &sheaf_op_reduce_max, 0},
    {0},
};
