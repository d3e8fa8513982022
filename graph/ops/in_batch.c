/* The softmax loss of retrieval, in which a row's negatives are the other items of its step. */
#include <math.h>

#include "graph/ops/build.h"
#include "graph/ops/loop.h"

enum { COSINES, KEYS, LOG_SHARES, SLICE_START };

static bool in_batch_shape(sheaf_call *call, GError **error) {
    sheaf_type cosines = call->in[COSINES].type;
    int64_t items = cosines.dims[1];
    call->out[0].type = SHEAF_TYPE(SHEAF_F32, cosines.dims[0], 1);
    call->out[1].type = cosines;
    return sheaf_shape_expect(call, COSINES,
                              SHEAF_TYPE(SHEAF_F32, SHEAF_DIM_UNKNOWN, SHEAF_DIM_UNKNOWN), error) &&
           sheaf_shape_expect(call, KEYS, SHEAF_TYPE(SHEAF_I64, items), error) &&
           sheaf_shape_expect(call, LOG_SHARES, SHEAF_TYPE(SHEAF_F32, items), error) &&
           sheaf_shape_expect(call, SLICE_START, SHEAF_SCALAR(SHEAF_I64), error) &&
           sheaf_shape_holds_slice(call, items, &call->in[SLICE_START], error);
}

static void in_batch_grad(sheaf_grad *g) {
    g->dx[COSINES] = SHEAF_GRAD(mul, sheaf_output(g->y, 1), g->dy[0]);
}

/* Frequent items are negatives more often than rare ones. Taking the logarithm of its share off
 * each logit makes up for that (Yi et al. 2019). */
static void run_row(const sheaf_call *call, size_t row, float scale) {
    size_t items = call->in[KEYS].count;
    size_t own = (size_t)(*(const int64_t *)call->in[SLICE_START].data) + row;
    const float *cosines = (const float *)call->in[COSINES].data + row * items;
    const int64_t *keys = call->in[KEYS].data;
    const float *log_shares = call->in[LOG_SHARES].data;
    float *slopes = (float *)call->out[1].data + row * items;
    int64_t own_key = keys[own];
    float most = -INFINITY;
#pragma omp simd reduction(max : most)
    for (size_t i = 0; i < items; i++) {
        float logit = cosines[i] * scale - log_shares[i];
        uint64_t other = (uint64_t)(keys[i] ^ own_key); /* compared in halves, as SSE2 can */
        slopes[i] = (uint32_t)(other >> 32) | (uint32_t)other ? logit : -INFINITY;
        most = MAX(most, slopes[i]);
    }
    slopes[own] = cosines[own] * scale - log_shares[own];
    most = MAX(most, slopes[own]);
    float own_logit = slopes[own] - most;
    for (size_t i = 0; i < items; i++) slopes[i] = sheaf_exp(slopes[i] - most);
    double total = sheaf_sum_of(slopes, items);
    ((float *)call->out[0].data)[row] = (float)log(total) - own_logit;
    float factor = (float)(scale / total);
    for (size_t i = 0; i < items; i++) slopes[i] *= factor;
    slopes[own] -= scale;
}

static void run_rows(const void *data, size_t from, size_t to,
                     sheaf_buffer *scratch G_GNUC_UNUSED) {
    const sheaf_call *call = data;
    float scale = (float)(1 / sheaf_attr_float(call->attrs, "temperature"));
    for (size_t row = from; row < to; row++) run_row(call, row, scale);
}

static void in_batch_run(sheaf_call *call) {
    sheaf_pool_share(call->pool, call->out[0].count, sheaf_pool_grain(call->in[KEYS].count),
                     run_rows, call, call->scratch);
}

const sheaf_op sheaf_op_in_batch_loss = {
    .name = "InBatchLoss",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 4,
    .outputs = 2,
    .shape = in_batch_shape,
    .grad = in_batch_grad,
    .run = in_batch_run,
};
