/* Binary cross-entropy: of logits, as torch.nn.BCEWithLogitsLoss, and of probabilities, as
 * torch.nn.BCELoss. */
#include <math.h>

#include "graph/losses/loss.h"

/* The limit that keeps the gradient of torch.nn.BCELoss finite at probabilities of 0 and 1. */
#define LEAST_VARIANCE 1e-12F

static double cross_entropy(double p, double label) {
    return -label * sheaf_limited_log(p) - (1 - label) * sheaf_limited_log(1 - p);
}

static double of_best_constant(double mean, double variance G_GNUC_UNUSED) {
    return cross_entropy(mean, mean);
}

static double probability_value(const sheaf_scored_rows *rows, size_t row) {
    return cross_entropy(rows->outputs[row], rows->labels[row]);
}

static void probability_gradient(const sheaf_scored_rows *rows, float scale, float *dx) {
    for (size_t i = 0; i < rows->count; i++) {
        float p = rows->outputs[i];
        dx[i] = scale * rows->weights[i] * (p - rows->labels[i]) / MAX(p * (1 - p), LEAST_VARIANCE);
    }
}

static const sheaf_loss bce_of_probability = {
    .name = "bce",
    .kind = 2,
    .binary_labels = true,
    .value = probability_value,
    .gradient = probability_gradient,
    .check = sheaf_check_probabilities,
    .of_best_constant = of_best_constant,
};

static float sigmoid(float logit) {
    return 1 / (1 + expf(-logit));
}

static double logit_value(const sheaf_scored_rows *rows, size_t row) {
    double logit = rows->outputs[row];
    return MAX(logit, 0) - logit * rows->labels[row] + log1p(exp(-fabs(logit)));
}

static void logit_gradient(const sheaf_scored_rows *rows, float scale, float *dx) {
    for (size_t i = 0; i < rows->count; i++)
        dx[i] = scale * rows->weights[i] * (sigmoid(rows->outputs[i]) - rows->labels[i]);
}

static void predict(const sheaf_scored_rows *rows, float *predictions) {
    for (size_t i = 0; i < rows->count; i++) predictions[i] = sigmoid(rows->outputs[i]);
}

const sheaf_loss sheaf_loss_bce = {
    .name = "bce",
    .kind = 0,
    .binary_labels = true,
    .value = logit_value,
    .gradient = logit_gradient,
    .predict = predict,
    .onnx_prediction = "Sigmoid",
    .of_best_constant = of_best_constant,
    .of_probability = &bce_of_probability,
};
