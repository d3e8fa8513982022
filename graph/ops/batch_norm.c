/* Batch normalisation of x[batch, features].
 *
 * In training it is cut wherever a sum runs over the examples: for their moments, and for two sums
 * of the gradient. A node that mixes examples stands at each cut, so the sums can be the step's. */
#include <math.h>
#include <string.h>

#include "graph/ops/build.h"

/* The rows of a tensor of moments, which has a column for each feature. */
enum { COUNT, MEAN, VARIANCE, MOMENTS };

/* Each letter stands for an input or an output: x for a matrix like the first input, v for a value
 * for each feature, and m for moments. */
static bool shape_by_letters(sheaf_call *call, const char *inputs, const char *outputs,
                             GError **error) {
    sheaf_type x = call->in[0].type;
    sheaf_type types[] = {x, SHEAF_TYPE(SHEAF_F32, x.dims[1]),
                          SHEAF_TYPE(SHEAF_F32, MOMENTS, x.dims[1])};
    static const char letters[] = "xvm";
    if (!sheaf_shape_expect(call, 0, SHEAF_TYPE(SHEAF_F32, SHEAF_DIM_UNKNOWN, SHEAF_DIM_UNKNOWN),
                            error))
        return false;
    for (int i = 0; inputs[i]; i++)
        if (!sheaf_shape_expect(call, i, types[strchr(letters, inputs[i]) - letters], error))
            return false;
    for (int i = 0; outputs[i]; i++)
        call->out[i].type = types[strchr(letters, outputs[i]) - letters];
    return true;
}

static bool moments_shape(sheaf_call *call, GError **error) {
    return shape_by_letters(call, "x", "m", error);
}

static void moments_run(sheaf_call *call) {
    size_t rows = (size_t)call->in[0].type.dims[0];
    size_t features = (size_t)call->in[0].type.dims[1];
    const float *x = call->in[0].data;
    float *moments = memset(call->out[0].data, 0, sheaf_tensor_bytes(call->out));
    float *mean = moments + MEAN * features;
    float *variance = moments + VARIANCE * features;
    float share = 1 / (float)MAX(rows, 1);
    for (size_t f = 0; f < features; f++) moments[COUNT * features + f] = (float)rows;
    for (size_t r = 0; r < rows; r++)
        for (size_t f = 0; f < features; f++) mean[f] += x[r * features + f] * share;
    for (size_t r = 0; r < rows; r++)
        for (size_t f = 0; f < features; f++) {
            float gap = x[r * features + f] - mean[f];
            variance[f] += gap * gap * share;
        }
}

const sheaf_op sheaf_op_moments = {
    .name = "Moments",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 1,
    .outputs = 1,
    .shape = moments_shape,
    .run = moments_run,
};

static double moment_of(const sheaf_tensor *slice, size_t moment, size_t feature) {
    return ((const float *)slice->data)[moment * (size_t)slice->type.dims[1] + feature];
}

static bool step_moments_shape(sheaf_call *call, GError **error) {
    return sheaf_op_sum.shape(call, error);
}

/* The variance within the slices, plus that between their means. Unlike a sum of squares, that
 * loses nothing where the mean is large, and a lone slice's moments come out as they went in. */
static void step_moments_run(sheaf_call *call) {
    size_t features = (size_t)call->out[0].type.dims[1];
    const sheaf_tensor *end = call->in + call->n_in;
    float *out = call->out[0].data;
    for (size_t f = 0; f < features; f++) {
        double count = 0;
        double total = 0;
        for (const sheaf_tensor *slice = call->in; slice < end; slice++) {
            count += moment_of(slice, COUNT, f);
            total += moment_of(slice, COUNT, f) * moment_of(slice, MEAN, f);
        }
        double mean = total / MAX(count, 1);
        double squares = 0;
        for (const sheaf_tensor *slice = call->in; slice < end; slice++) {
            double gap = moment_of(slice, MEAN, f) - mean;
            squares += moment_of(slice, COUNT, f) * (moment_of(slice, VARIANCE, f) + gap * gap);
        }
        out[COUNT * features + f] = (float)count;
        out[MEAN * features + f] = (float)mean;
        out[VARIANCE * features + f] = (float)(squares / MAX(count, 1));
    }
}

const sheaf_op sheaf_op_step_moments = {
    .name = "StepMoments",
    .traits = SHEAF_OP_MIXES | SHEAF_OP_FAN_IN,
    .min_inputs = 1,
    .outputs = 1,
    .shape = step_moments_shape,
    .run = step_moments_run,
};

/* The first input, and what normalises it. */
typedef struct {
    size_t rows, features;
    const float *x;
    const float *mean, *variance;
    float *inverse; /* 1 / sqrt(variance + epsilon) */
    float count;    /* of the rows that the mean and the variance are of */
} normaliser;

static normaliser normaliser_of(sheaf_call *call, const float *mean, const float *variance) {
    normaliser n = {.rows = (size_t)call->in[0].type.dims[0],
                    .features = (size_t)call->in[0].type.dims[1],
                    .x = call->in[0].data,
                    .mean = mean,
                    .variance = variance};
    n.inverse = sheaf_buffer_reserve(call->scratch, n.features * sizeof *n.inverse);
    float epsilon = (float)sheaf_attr_float(call->attrs, "epsilon");
    for (size_t f = 0; f < n.features; f++) n.inverse[f] = 1 / sqrtf(variance[f] + epsilon);
    return n;
}

/* For an op whose last input has moments. */
static normaliser normaliser_by_moments(sheaf_call *call) {
    const float *moments = call->in[call->n_in - 1].data;
    size_t features = (size_t)call->in[0].type.dims[1];
    normaliser n = normaliser_of(call, moments + MEAN * features, moments + VARIANCE * features);
    n.count = features ? moments[COUNT * features] : 0;
    return n;
}

static inline float normalised(const normaliser *n, size_t r, size_t f) {
    return (n->x[r * n->features + f] - n->mean[f]) * n->inverse[f];
}

static void normalise(const normaliser *n, sheaf_call *call) {
    const float *scale = call->in[1].data;
    const float *bias = call->in[2].data;
    float *y = call->out[0].data;
    for (size_t r = 0; r < n->rows; r++)
        for (size_t f = 0; f < n->features; f++)
            y[r * n->features + f] = normalised(n, r, f) * scale[f] + bias[f];
}

static bool batch_norm_shape(sheaf_call *call, GError **error) {
    return shape_by_letters(call, "xvvvv", "x", error);
}

static void batch_norm_run(sheaf_call *call) {
    normaliser n = normaliser_of(call, call->in[3].data, call->in[4].data);
    normalise(&n, call);
}

const sheaf_op sheaf_op_batch_norm = {
    .name = "BatchNormalization",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 5,
    .outputs = 1,
    .shape = batch_norm_shape,
    .run = batch_norm_run,
    .is_rowwise = sheaf_rowwise_always,
};

static bool sums_shape(sheaf_call *call, GError **error) {
    return shape_by_letters(call, "xxm", "vv", error);
}

static void sums_run(sheaf_call *call) {
    normaliser n = normaliser_by_moments(call);
    const float *dy = call->in[1].data;
    float *dscale = memset(call->out[0].data, 0, n.features * sizeof(float));
    float *dbias = memset(call->out[1].data, 0, n.features * sizeof(float));
    for (size_t r = 0; r < n.rows; r++)
        for (size_t f = 0; f < n.features; f++) {
            dscale[f] += dy[r * n.features + f] * normalised(&n, r, f);
            dbias[f] += dy[r * n.features + f];
        }
}

const sheaf_op sheaf_op_batch_norm_sums = {
    .name = "BatchNormSums",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 3,
    .outputs = 2,
    .shape = sums_shape,
    .run = sums_run,
};

static bool grad_shape(sheaf_call *call, GError **error) {
    return shape_by_letters(call, "xxvvvm", "x", error);
}

static void grad_run(sheaf_call *call) {
    normaliser n = normaliser_by_moments(call);
    const float *dy = call->in[1].data;
    const float *scale = call->in[2].data;
    const float *dscale = call->in[3].data;
    const float *dbias = call->in[4].data;
    float *dx = call->out[0].data;
    for (size_t r = 0; r < n.rows; r++)
        for (size_t f = 0; f < n.features; f++) {
            float shared = (dbias[f] + normalised(&n, r, f) * dscale[f]) / n.count;
            dx[r * n.features + f] = scale[f] * n.inverse[f] * (dy[r * n.features + f] - shared);
        }
}

const sheaf_op sheaf_op_batch_norm_grad = {
    .name = "BatchNormGrad",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 6,
    .outputs = 1,
    .shape = grad_shape,
    .run = grad_run,
    .is_rowwise = sheaf_rowwise_always,
};

static sheaf_value over_step(sheaf_graph *graph, const sheaf_op *op, sheaf_value x) {
    return sheaf_graph_add(graph, op, SHEAF_IN(x),
                           SHEAF_ATTRS(SHEAF_INT(SHEAF_ATTR_FOR_BATCH_NORM, true)));
}

/* The gradient of x includes what passes through the moments, so they get none. */
static void train_grad(sheaf_grad *g) {
    sheaf_value x = g->x[0];
    sheaf_value moments = g->x[3];
    g->dx[1] = sheaf_graph_add(g->graph, &sheaf_op_batch_norm_sums, SHEAF_IN(x, g->dy[0], moments),
                               g->attrs);
    g->dx[2] = sheaf_output(g->dx[1], 1);
    sheaf_value dscale = over_step(g->graph, &sheaf_op_step_sum, g->dx[1]);
    sheaf_value dbias = over_step(g->graph, &sheaf_op_step_sum, g->dx[2]);
    g->dx[0] = sheaf_graph_add(g->graph, &sheaf_op_batch_norm_grad,
                               SHEAF_IN(x, g->dy[0], g->x[1], dscale, dbias, moments), g->attrs);
}

static bool train_shape(sheaf_call *call, GError **error) {
    return shape_by_letters(call, "xvvm", "xvv", error);
}

static void train_run(sheaf_call *call) {
    normaliser n = normaliser_by_moments(call);
    normalise(&n, call);
    float rows = (float)n.rows;
    float *means = call->out[1].data;
    float *variances = call->out[2].data;
    for (size_t f = 0; f < n.features; f++) {
        means[f] = n.mean[f] * rows;
        variances[f] = n.variance[f] * rows * (n.count / MAX(n.count - 1, 1));
    }
}

const sheaf_op sheaf_op_batch_norm_train = {
    .name = "BatchNormTrain",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 4,
    .outputs = 3,
    .shape = train_shape,
    .grad = train_grad,
    .run = train_run,
};

sheaf_value sheaf_batch_norm_train(sheaf_graph *graph, sheaf_value x, sheaf_value scale,
                                   sheaf_value bias, double epsilon) {
    sheaf_value moments =
        over_step(graph, &sheaf_op_step_moments, SHEAF_APPLY(graph, sheaf_op_moments, x));
    return sheaf_graph_add(graph, &sheaf_op_batch_norm_train, SHEAF_IN(x, scale, bias, moments),
                           SHEAF_ATTRS(SHEAF_FLOAT("epsilon", epsilon)));
}
