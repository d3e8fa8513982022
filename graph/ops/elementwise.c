/* Arithmetic on each element, and the sums that undo broadcasting. */
#include <string.h>

#include "graph/ops/build.h"

/* The size of `type` along `axis` of a rank-`rank` result, with shapes aligned on the right. */
static int64_t aligned_dim(const sheaf_type *type, int rank, int axis) {
    int own = axis - (rank - type->rank);
    return own < 0 ? 1 : type->dims[own];
}

static bool broadcast_shape(sheaf_call *call, GError **error) {
    const sheaf_type *a = &call->in[0].type;
    const sheaf_type *b = &call->in[1].type;
    if (a->dtype != SHEAF_F32 || b->dtype != SHEAF_F32)
        return sheaf_refuse(error, "its inputs must be f32");
    sheaf_type out = {SHEAF_F32, MAX(a->rank, b->rank), {0}};
    for (int axis = 0; axis < out.rank; axis++) {
        int64_t x = aligned_dim(a, out.rank, axis);
        int64_t y = aligned_dim(b, out.rank, axis);
        if (x != y && x != 1 && y != 1 && x >= 0 && y >= 0)
            return sheaf_refuse(error, "the inputs' sizes differ along axis %d", axis);
        out.dims[axis] = x == 1 ? y : y == 1 ? x : MAX(x, y);
    }
    call->out[0].type = out;
    return true;
}

/* A broadcast is walked in runs: along a run, `small` either advances or stays put. */
typedef struct {
    const sheaf_type *whole, *small;
    int axes; /* those outside a run */
    size_t stride;
} broadcast;

/* Finds the trailing axes over which `small` is either all there or all broadcast. */
static broadcast broadcast_of(const sheaf_type *whole, const sheaf_type *small) {
    int kept = whole->rank;
    int spread = whole->rank;
    while (kept > 0 && aligned_dim(small, whole->rank, kept - 1) == whole->dims[kept - 1]) kept--;
    while (spread > 0 && aligned_dim(small, whole->rank, spread - 1) == 1) spread--;
    return (broadcast){whole, small, MIN(kept, spread), kept <= spread};
}

/* Where `small` starts for run number `run`, when runs cover the axes from `axes` on. */
static size_t broadcast_offset(const broadcast *b, int axes, size_t run) {
    size_t offset = 0;
    size_t step = 1;
    for (int axis = b->whole->rank - 1; axis >= 0; axis--) {
        size_t own = (size_t)aligned_dim(b->small, b->whole->rank, axis);
        if (axis < axes) {
            offset += own == 1 ? 0 : run % own * step;
            run /= (size_t)b->whole->dims[axis];
        }
        step *= own;
    }
    return offset;
}

static inline void binary_run(sheaf_call *call, bool multiply) {
    const sheaf_type *type = &call->out[0].type;
    broadcast left = broadcast_of(type, &call->in[0].type);
    broadcast right = broadcast_of(type, &call->in[1].type);
    int axes = MAX(left.axes, right.axes);
    size_t length = (size_t)sheaf_type_span(type, axes, type->rank);
    float *y = call->out[0].data;
    for (size_t run = 0; run * length < call->out[0].count; run++, y += length) {
        const float *a = (const float *)call->in[0].data + broadcast_offset(&left, axes, run);
        const float *b = (const float *)call->in[1].data + broadcast_offset(&right, axes, run);
        for (size_t i = 0; i < length; i++)
            y[i] = multiply ? a[i * left.stride] * b[i * right.stride]
                            : a[i * left.stride] + b[i * right.stride];
    }
}

static bool same_shape(sheaf_type a, sheaf_type b) {
    if (a.rank != b.rank) return false;
    for (int i = 0; i < a.rank; i++)
        if (a.dims[i] != b.dims[i] || a.dims[i] == SHEAF_DIM_UNKNOWN) return false;
    return true;
}

static sheaf_value sum_to(sheaf_graph *graph, sheaf_value x, sheaf_value like) {
    if (same_shape(sheaf_graph_type(graph, x), sheaf_graph_type(graph, like))) return x;
    return SHEAF_APPLY(graph, sheaf_op_sum_to, x, like);
}

static void add_grad(sheaf_grad *g) {
    for (int i = 0; i < 2; i++)
        if (g->wanted[i]) g->dx[i] = sum_to(g->graph, g->dy[0], g->x[i]);
}

static void add_run(sheaf_call *call) {
    binary_run(call, false);
}

const sheaf_op sheaf_op_add = {
    .name = "Add",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 2,
    .outputs = 1,
    .shape = broadcast_shape,
    .grad = add_grad,
    .run = add_run,
};

static void mul_grad(sheaf_grad *g) {
    for (int i = 0; i < 2; i++)
        if (g->wanted[i])
            g->dx[i] = sum_to(g->graph, SHEAF_APPLY(g->graph, sheaf_op_mul, g->dy[0], g->x[1 - i]),
                              g->x[i]);
}

static void mul_run(sheaf_call *call) {
    binary_run(call, true);
}

const sheaf_op sheaf_op_mul = {
    .name = "Mul",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 2,
    .outputs = 1,
    .shape = broadcast_shape,
    .grad = mul_grad,
    .run = mul_run,
};

static bool sum_to_shape(sheaf_call *call, GError **error) {
    if (!broadcast_shape(call, error) || !sheaf_shape_expect(call, 0, call->out[0].type, error))
        return false;
    call->out[0].type = call->in[1].type;
    return true;
}

static void sum_to_run(sheaf_call *call) {
    const sheaf_type *type = &call->in[0].type;
    broadcast target = broadcast_of(type, &call->out[0].type);
    size_t length = (size_t)sheaf_type_span(type, target.axes, type->rank);
    const float *x = call->in[0].data;
    memset(call->out[0].data, 0, sheaf_tensor_bytes(call->out));
    for (size_t run = 0; run * length < call->in[0].count; run++, x += length) {
        float *y = (float *)call->out[0].data + broadcast_offset(&target, target.axes, run);
        for (size_t i = 0; i < length; i++) y[i * target.stride] += x[i];
    }
}

const sheaf_op sheaf_op_sum_to = {
    .name = "SumTo",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 2,
    .outputs = 1,
    .shape = sum_to_shape,
    .run = sum_to_run,
};

static bool alike_shape(sheaf_call *call, GError **error) {
    call->out[0].type = call->in[0].type;
    call->out[0].type.dtype = SHEAF_F32;
    for (int i = 0; i < call->n_in; i++)
        if (!sheaf_shape_expect(call, i, call->out[0].type, error)) return false;
    return true;
}

static void sum_grad(sheaf_grad *g) {
    for (int i = 0; i < g->n_in; i++) g->dx[i] = g->dy[0];
}

static void sum_run(sheaf_call *call) {
    float *y = call->out[0].data;
    memcpy(y, call->in[0].data, sheaf_tensor_bytes(call->out));
    for (int input = 1; input < call->n_in; input++) {
        const float *x = call->in[input].data;
        for (size_t i = 0; i < call->out[0].count; i++) y[i] += x[i];
    }
}

const sheaf_op sheaf_op_sum = {
    .name = "Sum",
    .traits = SHEAF_OP_PURE | SHEAF_OP_FAN_IN,
    .min_inputs = 1,
    .outputs = 1,
    .shape = alike_shape,
    .grad = sum_grad,
    .run = sum_run,
};

static bool mean_shape(sheaf_call *call, GError **error) {
    call->out[0].type = call->in[1].type;
    return sheaf_shape_expect(call, 0, SHEAF_SCALAR(SHEAF_I64), error);
}

static void mean_run(sheaf_call *call) {
    float share = 1.0F / (float)*(const int64_t *)call->in[0].data;
    const float *total = call->in[1].data;
    float *y = call->out[0].data;
    for (size_t i = 0; i < call->out[0].count; i++) y[i] = total[i] * share;
}

const sheaf_op sheaf_op_mean = {
    .name = "BatchMean",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 2,
    .outputs = 1,
    .shape = mean_shape,
    .run = mean_run,
};

static void zeros_like_run(sheaf_call *call) {
    memset(call->out[0].data, 0, sheaf_tensor_bytes(call->out));
}

const sheaf_op sheaf_op_zeros_like = {
    .name = "ZerosLike",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 1,
    .outputs = 1,
    .shape = sheaf_shape_like_input,
    .run = zeros_like_run,
};

static void relu_grad(sheaf_grad *g) {
    g->dx[0] = SHEAF_APPLY(g->graph, sheaf_op_relu_grad, g->y, g->dy[0]);
}

/* NaN passes through, so that a diverged model shows in the loss. */
static void relu_run(sheaf_call *call) {
    const float *x = call->in[0].data;
    float *y = call->out[0].data;
    for (size_t i = 0; i < call->out[0].count; i++) y[i] = x[i] < 0 ? 0 : x[i];
}

const sheaf_op sheaf_op_relu = {
    .name = "Relu",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 1,
    .outputs = 1,
    .shape = alike_shape,
    .grad = relu_grad,
    .run = relu_run,
};

static void relu_grad_run(sheaf_call *call) {
    const float *y = call->in[0].data;
    const float *dy = call->in[1].data;
    float *dx = call->out[0].data;
    for (size_t i = 0; i < call->out[0].count; i++) dx[i] = y[i] > 0 ? dy[i] : 0;
}

const sheaf_op sheaf_op_relu_grad = {
    .name = "ReluGrad",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 2,
    .outputs = 1,
    .shape = alike_shape,
    .run = relu_grad_run,
};
