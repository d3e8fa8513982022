/* Ops that work on each line of elements along one axis. */
#include <stdlib.h>

#include "graph/ops/build.h"
#include "graph/ops/loop.h"

static sheaf_axis axis_of(const sheaf_call *call) {
    int axis = (int)sheaf_attr_int(call->attrs, "axis");
    return sheaf_axis_of(&call->in[0].type, axis, axis + 1);
}

/* Where line number `line` starts. Its elements are `inner` apart. */
static size_t start_of(sheaf_axis axis, size_t line) {
    return line / axis.inner * axis.size * axis.inner + line % axis.inner;
}

static bool softmax_shape(sheaf_call *call, GError **error) {
    call->out[0].type = call->in[0].type;
    return call->in[0].type.dtype == SHEAF_F32 || sheaf_refuse(error, "its input must be f32");
}

static sheaf_value sum_along(const sheaf_grad *g, sheaf_value x) {
    return sheaf_reduce(g->graph, &sheaf_op_reduce_sum, x, 1U << sheaf_attr_int(g->attrs, "axis"));
}

static void softmax_grad(sheaf_grad *g) {
    g->dx[0] = SHEAF_GRAD(mul, g->y,
                          SHEAF_GRAD(sub, g->dy[0], sum_along(g, SHEAF_GRAD(mul, g->dy[0], g->y))));
}

static void log_softmax_grad(sheaf_grad *g) {
    sheaf_value total = sum_along(g, g->dy[0]);
    g->dx[0] = SHEAF_GRAD(sub, g->dy[0], SHEAF_GRAD(mul, SHEAF_GRAD(exp, g->y), total));
}

static void softmax_run(sheaf_call *call) {
    sheaf_axis axis = axis_of(call);
    size_t end = axis.size * axis.inner;
    for (size_t line = 0; end && line < axis.outer * axis.inner; line++) {
        const float *x = (const float *)call->in[0].data + start_of(axis, line);
        float *y = (float *)call->out[0].data + start_of(axis, line);
        float most = -INFINITY;
        float total = 0;
        for (size_t i = 0; i < end; i += axis.inner) most = MAX(most, x[i]);
        for (size_t i = 0; i < end; i += axis.inner) total += y[i] = expf(x[i] - most);
        float log_total = call->op->variant ? logf(total) : 0;
        for (size_t i = 0; i < end; i += axis.inner)
            y[i] = call->op->variant ? x[i] - most - log_total : y[i] / total;
    }
}

const sheaf_op sheaf_op_softmax = {
    .name = "Softmax",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 1,
    .outputs = 1,
    .shape = softmax_shape,
    .grad = softmax_grad,
    .run = softmax_run,
    .is_rowwise = sheaf_rowwise_on_inner_axes,
};

const sheaf_op sheaf_op_log_softmax = {
    .name = "LogSoftmax",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 1,
    .outputs = 1,
    .shape = softmax_shape,
    .grad = log_softmax_grad,
    .run = softmax_run,
    .variant = 1,
    .is_rowwise = sheaf_rowwise_on_inner_axes,
};

static bool cum_sum_shape(sheaf_call *call, GError **error) {
    sheaf_dtype dtype = call->in[0].type.dtype;
    call->out[0].type = call->in[0].type;
    return dtype == SHEAF_F32 || dtype == SHEAF_I64 ||
           sheaf_refuse(error, "its input must be f32 or i64");
}

static void cum_sum_grad(sheaf_grad *g) {
    g->dx[0] =
        sheaf_graph_add(g->graph, g->op, SHEAF_IN(g->dy[0]),
                        SHEAF_ATTRS(SHEAF_INT("axis", sheaf_attr_int(g->attrs, "axis")),
                                    SHEAF_INT("exclusive", sheaf_attr_int(g->attrs, "exclusive")),
                                    SHEAF_INT("reverse", !sheaf_attr_int(g->attrs, "reverse"))));
}

#define ACCUMULATE(element)                                                                        \
    for (size_t line = 0; line < axis.outer * axis.inner; line++) {                                \
        element total = 0;                                                                         \
        for (size_t i = 0; i < axis.size; i++) {                                                   \
            size_t at = start_of(axis, line) + (reverse ? axis.size - 1 - i : i) * axis.inner;     \
            element next = total + ((const element *)call->in[0].data)[at];                        \
            ((element *)call->out[0].data)[at] = exclusive ? total : next;                         \
            total = next;                                                                          \
        }                                                                                          \
    }

static void cum_sum_run(sheaf_call *call) {
    if (!call->out->count) return;
    sheaf_axis axis = axis_of(call);
    bool exclusive = sheaf_attr_int(call->attrs, "exclusive");
    bool reverse = sheaf_attr_int(call->attrs, "reverse");
    if (call->out->type.dtype == SHEAF_F32) {
        ACCUMULATE(float)
    } else {
        ACCUMULATE(uint64_t)
    }
}

const sheaf_op sheaf_op_cum_sum = {
    .name = "CumSum",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 1,
    .outputs = 1,
    .shape = cum_sum_shape,
    .grad = cum_sum_grad,
    .run = cum_sum_run,
    .is_rowwise = sheaf_rowwise_on_inner_axes,
};

static bool arg_max_shape(sheaf_call *call, GError **error G_GNUC_UNUSED) {
    call->out[0].type = call->in[0].type;
    call->out[0].type.dtype = SHEAF_I64;
    call->out[0].type.dims[sheaf_attr_int(call->attrs, "axis")] = 1;
    return true;
}

static void arg_max_run(sheaf_call *call) {
    sheaf_axis axis = axis_of(call);
    int sign = sheaf_attr_int(call->attrs, "least") ? -1 : 1;
    int margin = !sheaf_attr_int(call->attrs, "last");
    for (size_t line = 0; line < call->out->count; line++) {
        size_t start = start_of(axis, line);
        size_t best = 0;
        for (size_t i = 1; i < axis.size; i++)
            if (sign * sheaf_tensor_compare(call->in, start + i * axis.inner,
                                            start + best * axis.inner) >=
                margin)
                best = i;
        ((int64_t *)call->out->data)[line] = (int64_t)best;
    }
}

const sheaf_op sheaf_op_arg_max = {
    .name = "ArgMax",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 1,
    .outputs = 1,
    .shape = arg_max_shape,
    .run = arg_max_run,
    .is_rowwise = sheaf_rowwise_on_inner_axes,
};

static bool top_k_shape(sheaf_call *call, GError **error) {
    int64_t axis = sheaf_attr_int(call->attrs, "axis");
    int64_t size = call->in[0].type.dims[axis];
    bool known = call->n_in == 1 || call->in[1].data;
    if (call->n_in > 1 && !sheaf_shape_expect(call, 1, SHEAF_TYPE(SHEAF_I64, 1), error))
        return false;
    int64_t k = call->n_in == 1 ? sheaf_attr_int(call->attrs, "k")
                : known         ? sheaf_tensor_int(&call->in[1], 0)
                                : SHEAF_DIM_UNKNOWN;
    call->out[0].type = call->in[0].type;
    call->out[0].type.dtype = SHEAF_I64;
    call->out[0].type.dims[axis] = k;
    return !known || (k >= 0 && (size < 0 || k <= size)) ||
           sheaf_refuse(error, "k does not fit the axis");
}

typedef struct {
    const sheaf_tensor *x;
    int sign;
} ranking;

static int best_first(const void *x, const void *y, void *data) {
    const ranking *r = data;
    size_t a = *(const size_t *)x;
    size_t b = *(const size_t *)y;
    return r->sign * sheaf_tensor_compare(r->x, b, a) ?: (a > b) - (a < b);
}

static void top_k_run(sheaf_call *call) {
    if (!call->out->count) return;
    sheaf_axis axis = axis_of(call);
    sheaf_axis kept = axis;
    kept.size = (size_t)call->out->type.dims[sheaf_attr_int(call->attrs, "axis")];
    ranking r = {call->in, sheaf_attr_int(call->attrs, "least") ? -1 : 1};
    size_t *order = sheaf_buffer_reserve(call->scratch, axis.size * sizeof *order);
    for (size_t line = 0; line < axis.outer * axis.inner; line++) {
        size_t start = start_of(axis, line);
        for (size_t i = 0; i < axis.size; i++) order[i] = start + i * axis.inner;
        qsort_r(order, axis.size, sizeof *order, best_first, &r);
        for (size_t i = 0; i < kept.size; i++)
            ((int64_t *)call->out->data)[start_of(kept, line) + i * kept.inner] =
                (int64_t)((order[i] - start) / axis.inner);
    }
}

const sheaf_op sheaf_op_top_k = {
    .name = "TopK",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 1,
    .outputs = 1,
    .shape = top_k_shape,
    .run = top_k_run,
};
