/* Losses, summed over the examples at hand. Updates divide by the whole step's examples. */
#include <math.h>

#include "graph/ops/build.h"

/* The limits that keep torch.nn.BCELoss and its gradient finite at probabilities of 0 and 1. */
#define LEAST_LOG (-100.0)
#define LEAST_VARIANCE 1e-12F

static double limited_log(double p) {
    double logarithm = log(p);
    return logarithm < LEAST_LOG ? LEAST_LOG : logarithm;
}

double sheaf_loss_of(sheaf_loss kind, double output, double label) {
    if (kind == SHEAF_LOSS_MSE) return (output - label) * (output - label);
    if (kind == SHEAF_LOSS_BCE_OF_PROBABILITY)
        return -label * limited_log(output) - (1 - label) * limited_log(1 - output);
    return MAX(output, 0) - output * label + log1p(exp(-fabs(output)));
}

float sheaf_loss_prediction(sheaf_loss kind, float output) {
    return kind == SHEAF_LOSS_BCE ? 1 / (1 + expf(-output)) : output;
}

static bool loss_shape(sheaf_call *call, GError **error) {
    const sheaf_type *outputs = &call->in[0].type;
    int64_t each = sheaf_type_span(outputs, 1, outputs->rank);
    if (!outputs->rank || (each != 1 && each != SHEAF_DIM_UNKNOWN))
        return sheaf_refuse(error, "the model must give one number for each example");
    sheaf_type column = SHEAF_TYPE(SHEAF_F32, outputs->dims[0]);
    call->out[0].type = SHEAF_SCALAR(SHEAF_F32);
    return sheaf_shape_expect(call, 1, column, error) && sheaf_shape_expect(call, 2, column, error);
}

static void loss_grad(sheaf_grad *g) {
    g->dx[0] = sheaf_graph_add(g->graph, &sheaf_op_loss_grad,
                               SHEAF_IN(g->x[0], g->x[1], g->x[2], g->dy[0]), g->attrs);
}

static void loss_run(sheaf_call *call) {
    sheaf_loss kind = (sheaf_loss)sheaf_attr_int(call->attrs, "kind");
    const float *outputs = call->in[0].data;
    const float *labels = call->in[1].data;
    const float *weights = call->in[2].data;
    double sum = 0;
    for (size_t i = 0; i < call->in[0].count; i++)
        sum += weights[i] * sheaf_loss_of(kind, outputs[i], labels[i]);
    *(float *)call->out[0].data = (float)sum;
    for (size_t i = 0; kind == SHEAF_LOSS_BCE_OF_PROBABILITY && i < call->in[0].count; i++)
        if ((outputs[i] < 0 || outputs[i] > 1) && !call->error)
            g_set_error(&call->error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                        "the model gave %.9g, which is no probability; check model.output",
                        outputs[i]);
}

const sheaf_op sheaf_op_loss = {
    .name = "Loss",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 3,
    .outputs = 1,
    .shape = loss_shape,
    .grad = loss_grad,
    .run = loss_run,
};

static bool loss_grad_shape(sheaf_call *call, GError **error) {
    return loss_shape(call, error) && sheaf_shape_like_input(call, error);
}

static void loss_grad_run(sheaf_call *call) {
    sheaf_loss kind = (sheaf_loss)sheaf_attr_int(call->attrs, "kind");
    const float *outputs = call->in[0].data;
    const float *labels = call->in[1].data;
    const float *weights = call->in[2].data;
    float scale = *(const float *)call->in[3].data * (kind == SHEAF_LOSS_MSE ? 2.0F : 1.0F);
    float *dx = call->out[0].data;
    for (size_t i = 0; i < call->out[0].count; i++)
        dx[i] = scale * weights[i] * (sheaf_loss_prediction(kind, outputs[i]) - labels[i]);
    for (size_t i = 0; kind == SHEAF_LOSS_BCE_OF_PROBABILITY && i < call->out[0].count; i++)
        dx[i] /= MAX(outputs[i] * (1 - outputs[i]), LEAST_VARIANCE);
}

const sheaf_op sheaf_op_loss_grad = {
    .name = "LossGrad",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 4,
    .outputs = 1,
    .shape = loss_grad_shape,
    .run = loss_grad_run,
};
