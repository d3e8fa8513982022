/* Batch normalisation of x[batch, features]. */
#include <math.h>
#include <string.h>

#include "graph/ops/build.h"

/* Inputs 1 up to `vectors`, and every output after the first, have one value for each feature. */
static bool features_shape(sheaf_call *call, int vectors, GError **error) {
    sheaf_type matrix = SHEAF_TYPE(SHEAF_F32, SHEAF_DIM_UNKNOWN, SHEAF_DIM_UNKNOWN);
    sheaf_type vector = SHEAF_TYPE(SHEAF_F32, call->in[0].type.dims[1]);
    for (int i = 0; i <= vectors; i++)
        if (!sheaf_shape_expect(call, i, i ? vector : matrix, error)) return false;
    for (int i = 0; i < call->n_out; i++) call->out[i].type = i ? vector : call->in[0].type;
    return true;
}

static bool batch_norm_shape(sheaf_call *call, GError **error) {
    return features_shape(call, call->n_in - 1, error);
}

typedef struct {
    size_t rows, features;
    const float *x;
    float *mean, *variance;
    float *inverse; /* 1 / sqrt(variance + epsilon) */
} moments;

static moments moments_begin(sheaf_call *call) {
    size_t features = (size_t)call->in[0].type.dims[1];
    float *scratch = sheaf_buffer_reserve(call->scratch, 3 * features * sizeof *scratch);
    memset(scratch, 0, 2 * features * sizeof *scratch);
    return (moments){.rows = (size_t)call->in[0].type.dims[0],
                     .features = features,
                     .x = call->in[0].data,
                     .mean = scratch,
                     .variance = scratch + features,
                     .inverse = scratch + 2 * features};
}

static void moments_finish(const moments *m, const sheaf_call *call) {
    float epsilon = (float)sheaf_attr_float(call->attrs, "epsilon");
    for (size_t f = 0; f < m->features; f++) m->inverse[f] = 1 / sqrtf(m->variance[f] + epsilon);
}

static moments batch_moments(sheaf_call *call) {
    moments m = moments_begin(call);
    float share = 1 / (float)MAX(m.rows, 1);
    for (size_t r = 0; r < m.rows; r++)
        for (size_t f = 0; f < m.features; f++) m.mean[f] += m.x[r * m.features + f] * share;
    for (size_t r = 0; r < m.rows; r++)
        for (size_t f = 0; f < m.features; f++) {
            float gap = m.x[r * m.features + f] - m.mean[f];
            m.variance[f] += gap * gap * share;
        }
    moments_finish(&m, call);
    return m;
}

static inline float normalised(const moments *m, size_t r, size_t f) {
    return (m->x[r * m->features + f] - m->mean[f]) * m->inverse[f];
}

static void normalise(const moments *m, sheaf_call *call) {
    const float *scale = call->in[1].data;
    const float *bias = call->in[2].data;
    float *y = call->out[0].data;
    for (size_t r = 0; r < m->rows; r++)
        for (size_t f = 0; f < m->features; f++)
            y[r * m->features + f] = normalised(m, r, f) * scale[f] + bias[f];
}

static void batch_norm_run(sheaf_call *call) {
    moments m = moments_begin(call);
    m.mean = call->in[3].data;
    m.variance = call->in[4].data;
    moments_finish(&m, call);
    normalise(&m, call);
}

const sheaf_op sheaf_op_batch_norm = {
    .name = "BatchNormalization",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 5,
    .outputs = 1,
    .shape = batch_norm_shape,
    .run = batch_norm_run,
};

static void batch_norm_train_grad(sheaf_grad *g) {
    sheaf_value first = sheaf_graph_add(g->graph, &sheaf_op_batch_norm_grad,
                                        SHEAF_IN(g->x[0], g->x[1], g->dy[0]), g->attrs);
    for (int i = 0; i < 3; i++) g->dx[i] = sheaf_output(first, i);
}

static void batch_norm_train_run(sheaf_call *call) {
    moments m = batch_moments(call);
    normalise(&m, call);
    float rows = (float)m.rows;
    float *means = call->out[1].data;
    float *variances = call->out[2].data;
    for (size_t f = 0; f < m.features; f++) {
        means[f] = m.mean[f] * rows;
        variances[f] = m.variance[f] * rows * (rows / MAX(rows - 1, 1));
    }
}

const sheaf_op sheaf_op_batch_norm_train = {
    .name = "BatchNormTrain",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 3,
    .outputs = 3,
    .shape = batch_norm_shape,
    .grad = batch_norm_train_grad,
    .run = batch_norm_train_run,
};

static bool batch_norm_grad_shape(sheaf_call *call, GError **error) {
    return features_shape(call, 1, error) && sheaf_shape_expect(call, 2, call->in[0].type, error);
}

static void batch_norm_grad_run(sheaf_call *call) {
    moments m = batch_moments(call);
    const float *scale = call->in[1].data;
    const float *dy = call->in[2].data;
    float *dx = call->out[0].data;
    float *dscale = memset(call->out[1].data, 0, m.features * sizeof(float));
    float *dbias = memset(call->out[2].data, 0, m.features * sizeof(float));
    for (size_t r = 0; r < m.rows; r++)
        for (size_t f = 0; f < m.features; f++) {
            dscale[f] += dy[r * m.features + f] * normalised(&m, r, f);
            dbias[f] += dy[r * m.features + f];
        }
    for (size_t r = 0; r < m.rows; r++)
        for (size_t f = 0; f < m.features; f++) {
            float shared = (dbias[f] + normalised(&m, r, f) * dscale[f]) / (float)m.rows;
            dx[r * m.features + f] = scale[f] * m.inverse[f] * (dy[r * m.features + f] - shared);
        }
}

const sheaf_op sheaf_op_batch_norm_grad = {
    .name = "BatchNormGrad",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 3,
    .outputs = 3,
    .shape = batch_norm_grad_shape,
    .run = batch_norm_grad_run,
};
