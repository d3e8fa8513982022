/* Twins of graph/losses/ and graph/ops/in_batch.c, with the same limits near 0 and 1. A kernel
 * cannot refuse, so an output that should be a probability and is none gives a loss of NaN. */
#pragma once

#include "gpu/kernels/threads.h"

SHEAF_PORTABLE double limited_log(double probability) {
    double logarithm = log(probability);
    return logarithm < -100 ? -100 : logarithm;
}

SHEAF_PORTABLE double log_sum_exp(const float *logits, int64_t count) {
    double most = logits[0];
    double sum = 0;
    for (int64_t c = 1; c < count; c++) most = fmax(most, (double)logits[c]);
    for (int64_t c = 0; c < count; c++) sum += exp(logits[c] - most);
    return most + log(sum);
}

SHEAF_PORTABLE double loss_of_row(int64_t kind, const float *outputs, int64_t width, double label) {
    double x = *outputs;
    switch (kind) {
    case SHEAF_CARD_BCE:
        return (x > 0 ? x : 0) - x * label + log1p(exp(-fabs(x)));
    case SHEAF_CARD_MSE:
        return (x - label) * (x - label);
    case SHEAF_CARD_BCE_OF_PROBABILITY:
        return -label * limited_log(x) - (1 - label) * limited_log(1 - x);
    case SHEAF_CARD_SOFTMAX:
        return log_sum_exp(outputs, width) - outputs[(int64_t)label];
    case SHEAF_CARD_SOFTMAX_OF_PROBABILITY:
        for (int64_t c = 0; c < width; c++)
            if (outputs[c] < 0 || outputs[c] > 1) return NAN;
        return -limited_log(outputs[(int64_t)label]);
    default:
        return x;
    }
}

/* Gives each row's weighted loss, or 0 if it has no label. */
SHEAF_THREAD(loss, loss) {
    const float *outputs = a->outputs + i * a->width;
    float label = a->labels[i];
    a->out[i] =
        isnan(label) ? 0 : (float)(a->weights[i] * loss_of_row(a->kind, outputs, a->width, label));
}

/* `log_total` is of the powers of the row's logits. For classes, `label` is 1 for the right one. */
SHEAF_PORTABLE float slope_of(int64_t kind, float x, float label, double log_total) {
    switch (kind) {
    case SHEAF_CARD_BCE:
        return 1 / (1 + expf(-x)) - label;
    case SHEAF_CARD_MSE:
        return 2 * (x - label);
    case SHEAF_CARD_BCE_OF_PROBABILITY:
        return (x - label) / fmaxf(x * (1 - x), 1e-12F);
    case SHEAF_CARD_SOFTMAX:
        return (float)exp(x - log_total) - label;
    case SHEAF_CARD_SOFTMAX_OF_PROBABILITY:
        return -label / fmaxf(x, 1e-30F);
    default:
        return 1;
    }
}

/* A thread for each row. */
SHEAF_THREAD(loss_grad, loss) {
    const float *outputs = a->outputs + i * a->width;
    bool has_classes =
        a->kind == SHEAF_CARD_SOFTMAX || a->kind == SHEAF_CARD_SOFTMAX_OF_PROBABILITY;
    double log_total = a->kind == SHEAF_CARD_SOFTMAX ? log_sum_exp(outputs, a->width) : 0;
    for (int64_t c = 0; c < a->width; c++) {
        float label = has_classes ? (float)((float)c == a->labels[i]) : a->labels[i];
        float slope = slope_of(a->kind, outputs[c], label, log_total);
        a->out[i * a->width + c] = isnan(a->labels[i]) ? 0 : *a->dy * a->weights[i] * slope;
    }
}

/* These three have a thread for each cosine, and work in place in `slopes`. */

SHEAF_PORTABLE int64_t own_item(const sheaf_in_batch_arguments *a, int64_t i) {
    return a->slice_start + i / a->items;
}

SHEAF_PORTABLE float logit_of(const sheaf_in_batch_arguments *a, int64_t i) {
    return a->cosines[i] * (float)a->scale - a->log_shares[i % a->items];
}

SHEAF_THREAD(in_batch_logits, in_batch) {
    int64_t item = i % a->items;
    bool repeats_own = item != own_item(a, i) && a->keys[item] == a->keys[own_item(a, i)];
    a->slopes[i] = repeats_own ? -INFINITY : logit_of(a, i);
}

SHEAF_THREAD(in_batch_powers, in_batch) {
    a->slopes[i] = sheaf_exp(a->slopes[i] - a->largest[i / a->items]);
}

SHEAF_THREAD(in_batch_slopes, in_batch) {
    int64_t row = i / a->items;
    a->slopes[i] *= (float)a->scale / a->totals[row];
    if (i % a->items != own_item(a, i)) return;
    a->slopes[i] -= (float)a->scale;
    a->losses[row] = logf(a->totals[row]) - (logit_of(a, i) - a->largest[row]);
}
