/* Twins of the kernels in graph/ops/ for interactions, softmax, dropout and batch norm. Unless a
 * comment says otherwise, a kernel has a thread for each element of its output. */
#pragma once

#include "base/random.h"
#include "gpu/kernels/threads.h"

/* Where the column of thread `i` of [batch, dim] starts in [batch, fields, dim]. */
SHEAF_PORTABLE int64_t first_field(const sheaf_fields_arguments *a, int64_t i) {
    return i / a->dim * a->fields * a->dim + i % a->dim;
}

/* Gives [batch, dim], which is yet to be summed over `dim`. */
SHEAF_THREAD(fm, fields) {
    const float *v = a->v + first_field(a, i);
    float before = 0;
    float y = 0;
    for (int64_t f = 0; f < a->fields; before += v[f++ * a->dim]) y += before * v[f * a->dim];
    a->out[i] = y;
}

/* A thread for each of [batch, dim]. */
SHEAF_THREAD(fm_grad, fields) {
    const float *v = a->v + first_field(a, i);
    float *dv = a->out + first_field(a, i);
    float dy = a->dy[i / a->dim];
    float sum = 0;
    for (int64_t f = 0; f < a->fields; f++) sum += v[f * a->dim];
    for (int64_t f = 0; f < a->fields; f++) dv[f * a->dim] = dy * (sum - v[f * a->dim]);
}

SHEAF_PORTABLE int64_t pairs_among(int64_t fields) {
    return fields * (fields - 1) / 2;
}

SHEAF_THREAD(dots, fields) {
    int64_t pair = i % pairs_among(a->fields);
    int64_t later = (int64_t)((1 + sqrt(1 + 8 * (double)pair)) / 2);
    const float *v = a->v + i / pairs_among(a->fields) * a->fields * a->dim;
    const float *x = v + later * a->dim;
    const float *y = v + (pair - pairs_among(later)) * a->dim;
    float dot = 0;
    for (int64_t d = 0; d < a->dim; d++) dot += x[d] * y[d];
    a->out[i] = dot;
}

SHEAF_THREAD(dots_grad, fields) {
    int64_t own = i / a->dim % a->fields;
    const float *v = a->v + i - own * a->dim;
    const float *dy = a->dy + i / a->dim / a->fields * pairs_among(a->fields);
    float sum = 0;
    for (int64_t f = 0; f < own; f++) sum += dy[pairs_among(own) + f] * v[f * a->dim];
    for (int64_t f = own + 1; f < a->fields; f++) sum += dy[pairs_among(f) + own] * v[f * a->dim];
    a->out[i] = sum;
}

/* A thread for each line along the axis. */
SHEAF_THREAD(softmax, softmax) {
    int64_t end = a->size * a->inner;
    const float *x = a->in + i / a->inner * end + i % a->inner;
    float *y = a->out + (x - a->in);
    float most = -INFINITY;
    float total = 0;
    for (int64_t at = 0; at < end; at += a->inner) most = fmaxf(most, x[at]);
    for (int64_t at = 0; at < end; at += a->inner) total += y[at] = expf(x[at] - most);
    float log_total = logf(total);
    for (int64_t at = 0; at < end; at += a->inner)
        y[at] = a->is_log ? x[at] - most - log_total : y[at] / total;
}

SHEAF_THREAD(dropout, dropout) {
    uint64_t run = (uint64_t)i / a->run;
    uint64_t example = *a->position + run % a->examples;
    uint64_t draw = (example * a->outer + run / a->examples) * a->run + (uint64_t)i % a->run;
    float ratio = (float)a->ratio;
    a->out[i] = a->in[i] * (sheaf_unit(sheaf_draw(a->seed, draw)) < ratio ? 0 : 1 / (1 - ratio));
}

SHEAF_PORTABLE float inverse_deviation(const sheaf_batch_norm_arguments *a, int64_t i) {
    return 1 / sqrtf(a->variance[i % a->features] + (float)a->epsilon);
}

SHEAF_PORTABLE float centred(const sheaf_batch_norm_arguments *a, int64_t i) {
    return a->x[i] - a->mean[i % a->features];
}

SHEAF_PORTABLE float normalised(const sheaf_batch_norm_arguments *a, int64_t i) {
    return centred(a, i) * inverse_deviation(a, i);
}

SHEAF_THREAD(batch_norm, batch_norm) {
    a->out[i] = normalised(a, i) * a->scale[i % a->features] + a->bias[i % a->features];
}

/* What adds up over the rows to dscale, or without `dy` to the variance. */
SHEAF_THREAD(batch_norm_terms, batch_norm) {
    a->out[i] = a->dy ? a->dy[i] * normalised(a, i) : centred(a, i) * centred(a, i);
}

SHEAF_THREAD(batch_norm_grad, batch_norm) {
    int64_t f = i % a->features;
    float shared = (a->dbias[f] + normalised(a, i) * a->dscale[f]) / *a->count;
    a->out[i] = a->scale[f] * inverse_deviation(a, i) * (a->dy[i] - shared);
}

/* The mean and the unbiased variance, each times the slice's rows. */
SHEAF_THREAD(batch_norm_totals, batch_norm) {
    a->out[i] = a->mean[i] * (float)a->rows;
    a->variance_totals[i] = a->variance[i] * (float)a->rows * (*a->count / fmaxf(*a->count - 1, 1));
}
