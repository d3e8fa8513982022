/* What one step of each optimizer does to a weight, whose state lies `pitch` floats further on.
 * The formulas follow torch.optim; FTRL follows McMahan et al. 2013. */
#pragma once

#include <math.h>
#include <stddef.h>

#include "base/portable.h"

typedef enum {
    SHEAF_SGD,
    SHEAF_ADAGRAD,
    SHEAF_ADAM,
    SHEAF_ADAMW,
    SHEAF_FTRL,
    SHEAF_ROWWISE_ADAGRAD, /* one accumulator for a table's row; on a dense tensor, Adagrad */
    SHEAF_MOVING_AVERAGE,  /* w += lr (g - w), for statistics */
} sheaf_optimizer_type;

/* One step's constants. A kernel's gradient is clip(scale * g) + decay * w. */
typedef struct {
    sheaf_optimizer_type type;
    float scale, clip, decay;
    float lr, momentum, beta1, beta2, eps, l1, l2, beta;
    float rest1, rest2; /* 1 - beta1 and 1 - beta2, from before the betas were rounded */
    float shrink;       /* AdamW multiplies the weights by it first */
    float correction;   /* Adam: 1 / sqrt(1 - beta2^step); lr has the other correction */
} sheaf_step_rule;

SHEAF_PORTABLE float sheaf_step_gradient(const sheaf_step_rule *r, float total, float w) {
    float g = total * r->scale;
    return (g > r->clip ? r->clip : g < -r->clip ? -r->clip : g) + r->decay * w;
}

SHEAF_PORTABLE void sheaf_step_sgd(const sheaf_step_rule *r, float *w, size_t pitch, float g) {
    if (r->momentum != 0) {
        w[pitch] = r->momentum * w[pitch] + g;
        g = w[pitch];
    }
    *w -= r->lr * g;
}

SHEAF_PORTABLE void sheaf_step_adagrad(const sheaf_step_rule *r, float *w, size_t pitch, float g) {
    w[pitch] += g * g;
    *w -= r->lr * g / (sqrtf(w[pitch]) + r->eps);
}

SHEAF_PORTABLE void sheaf_step_adam(const sheaf_step_rule *r, float *w, size_t pitch, float g) {
    float *m = w + pitch;
    float *v = w + 2 * pitch;
    *m = r->beta1 * *m + r->rest1 * g;
    *v = r->beta2 * *v + r->rest2 * g * g;
    *w = *w * r->shrink - r->lr * *m / (sqrtf(*v) * r->correction + r->eps);
}

/* FTRL derives w from z, so z = 0 would wipe out a random start. Only a weight that has never
 * been updated has z = 0 without being 0 itself; it first gets the z that it follows from. */
SHEAF_PORTABLE void sheaf_step_ftrl(const sheaf_step_rule *r, float *w, size_t pitch, float g) {
    float *n = w + pitch;
    float *z = w + 2 * pitch;
    float before = sqrtf(*n);
    if (*z == 0 && *w != 0) *z = -*w * ((r->beta + before) / r->lr + r->l2) - copysignf(r->l1, *w);
    *n += g * g;
    float after = sqrtf(*n);
    *z += g - (after - before) / r->lr * *w;
    *w = fabsf(*z) <= r->l1 ? 0 : (copysignf(r->l1, *z) - *z) / ((r->beta + after) / r->lr + r->l2);
}

/* Any optimizer but row-wise Adagrad. */
SHEAF_PORTABLE void sheaf_step_weight(const sheaf_step_rule *r, float *w, size_t pitch,
                                      float total) {
    float g = sheaf_step_gradient(r, total, *w);
    if (r->type == SHEAF_SGD) sheaf_step_sgd(r, w, pitch, g);
    if (r->type == SHEAF_ADAGRAD) sheaf_step_adagrad(r, w, pitch, g);
    if (r->type == SHEAF_ADAM || r->type == SHEAF_ADAMW) sheaf_step_adam(r, w, pitch, g);
    if (r->type == SHEAF_FTRL) sheaf_step_ftrl(r, w, pitch, g);
    if (r->type == SHEAF_MOVING_AVERAGE) *w += r->lr * (g - *w);
}

SHEAF_PORTABLE void sheaf_step_rowwise_adagrad(const sheaf_step_rule *r, float *w,
                                               const float *totals, size_t width) {
    float squares = 0;
    for (size_t i = 0; i < width; i++) {
        float g = sheaf_step_gradient(r, totals[i], w[i]);
        squares += g * g;
    }
    w[width] += squares / (float)width;
    float rate = r->lr / (sqrtf(w[width]) + r->eps);
    for (size_t i = 0; i < width; i++) w[i] -= rate * sheaf_step_gradient(r, totals[i], w[i]);
}
