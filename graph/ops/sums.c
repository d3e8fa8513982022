/* The sums and means that join gradients. */
#include <string.h>

#include "graph/ops/build.h"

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
    .is_rowwise = sheaf_rowwise_always,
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
    .is_rowwise = sheaf_rowwise_always,
};
