/* Cross-entropy over classes: of logits, as torch.nn.CrossEntropyLoss, and of probabilities, as
 * torch.nn.NLLLoss of their logarithms. */
#include <math.h>

#include "graph/losses/loss.h"

/* Keeps the gradient finite at a probability of 0. */
#define LEAST_PROBABILITY 1e-30F

static const float *outputs_of(const sheaf_scored_rows *rows, size_t row) {
    return rows->outputs + row * rows->width;
}

static double probability_value(const sheaf_scored_rows *rows, size_t row) {
    return -sheaf_limited_log(outputs_of(rows, row)[(size_t)rows->labels[row]]);
}

static void probability_gradient(const sheaf_scored_rows *rows, float scale, float *dx) {
    for (size_t i = 0; i < rows->count; i++)
        for (size_t c = 0; c < rows->width; c++)
            *dx++ = (float)c == rows->labels[i]
                        ? -scale * rows->weights[i] / MAX(outputs_of(rows, i)[c], LEAST_PROBABILITY)
                        : 0;
}

static const sheaf_loss softmax_of_probability = {
    .name = "softmax",
    .kind = 4,
    .has_classes = true,
    .value = probability_value,
    .gradient = probability_gradient,
    .check = sheaf_check_probabilities,
};

static double log_sum_exp(const float *logits, size_t count) {
    double most = logits[0];
    for (size_t c = 1; c < count; c++) most = MAX(most, logits[c]);
    double sum = 0;
    for (size_t c = 0; c < count; c++) sum += exp(logits[c] - most);
    return most + log(sum);
}

static double logit_value(const sheaf_scored_rows *rows, size_t row) {
    const float *logits = outputs_of(rows, row);
    return log_sum_exp(logits, rows->width) - logits[(size_t)rows->labels[row]];
}

static void predict(const sheaf_scored_rows *rows, float *predictions) {
    for (size_t i = 0; i < rows->count; i++) {
        const float *logits = outputs_of(rows, i);
        double total = log_sum_exp(logits, rows->width);
        for (size_t c = 0; c < rows->width; c++) *predictions++ = (float)exp(logits[c] - total);
    }
}

static void logit_gradient(const sheaf_scored_rows *rows, float scale, float *dx) {
    predict(rows, dx);
    for (size_t i = 0; i < rows->count; i++)
        for (size_t c = 0; c < rows->width; c++, dx++)
            *dx = scale * rows->weights[i] * (*dx - (float)((float)c == rows->labels[i]));
}

const sheaf_loss sheaf_loss_softmax = {
    .name = "softmax",
    .kind = 3,
    .has_classes = true,
    .value = logit_value,
    .gradient = logit_gradient,
    .predict = predict,
    .onnx_prediction = "Softmax",
    .of_probability = &softmax_of_probability,
};
