/* The plain optimizer kernels. kernels.simd.c has their vector twins. */
#include <math.h>

#include "optim/optimizer.h"

static float gradient_of(const sheaf_step_rule *r, float total, float w) {
    float g = total * r->scale;
    return CLAMP(g, -r->clip, r->clip) + r->decay * w;
}

static void sgd(const sheaf_step_rule *r, float *w, size_t pitch, float g) {
    if (r->momentum != 0) {
        w[pitch] = r->momentum * w[pitch] + g;
        g = w[pitch];
    }
    *w -= r->lr * g;
}

static void adagrad(const sheaf_step_rule *r, float *w, size_t pitch, float g) {
    w[pitch] += g * g;
    *w -= r->lr * g / (sqrtf(w[pitch]) + r->eps);
}

static void adam(const sheaf_step_rule *r, float *w, size_t pitch, float g) {
    float *m = w + pitch;
    float *v = w + 2 * pitch;
    *m = r->beta1 * *m + r->rest1 * g;
    *v = r->beta2 * *v + r->rest2 * g * g;
    *w = *w * r->shrink - r->lr * *m / (sqrtf(*v) * r->correction + r->eps);
}

/* FTRL derives w from z, so z = 0 would wipe out a random start. Only a weight that has never
 * been updated has z = 0 without being 0 itself; it first gets the z that it follows from. */
static void ftrl(const sheaf_step_rule *r, float *w, size_t pitch, float g) {
    float *n = w + pitch;
    float *z = w + 2 * pitch;
    float before = sqrtf(*n);
    if (*z == 0 && *w != 0) *z = -*w * ((r->beta + before) / r->lr + r->l2) - copysignf(r->l1, *w);
    *n += g * g;
    float after = sqrtf(*n);
    *z += g - (after - before) / r->lr * *w;
    *w = fabsf(*z) <= r->l1 ? 0 : (copysignf(r->l1, *z) - *z) / ((r->beta + after) / r->lr + r->l2);
}

static void moving_average(const sheaf_step_rule *r, float *w, size_t pitch G_GNUC_UNUSED,
                           float g) {
    *w += r->lr * (g - *w);
}

static void rowwise_adagrad(const sheaf_step_rule *r, float *w, const float *totals, size_t width) {
    float squares = 0;
    for (size_t i = 0; i < width; i++) {
        float g = gradient_of(r, totals[i], w[i]);
        squares += g * g;
    }
    w[width] += squares / (float)width;
    float rate = r->lr / (sqrtf(w[width]) + r->eps);
    for (size_t i = 0; i < width; i++) w[i] -= rate * gradient_of(r, totals[i], w[i]);
}

void sheaf_optimize_plain(const sheaf_step_rule *rule, sheaf_rows rows) {
    static void (*const elementwise[])(const sheaf_step_rule *, float *, size_t, float) = {
        [SHEAF_SGD] = sgd,    [SHEAF_ADAGRAD] = adagrad, [SHEAF_ADAM] = adam,
        [SHEAF_ADAMW] = adam, [SHEAF_FTRL] = ftrl,       [SHEAF_MOVING_AVERAGE] = moving_average,
    };
    for (size_t r = 0; r < rows.count; r++) {
        float *w = rows.rows[r];
        const float *totals = rows.gradients + r * rows.width;
        if (rule->type == SHEAF_ROWWISE_ADAGRAD)
            rowwise_adagrad(rule, w, totals, rows.width);
        else
            for (size_t i = 0; i < rows.width; i++)
                elementwise[rule->type](rule, w + i, rows.pitch,
                                        gradient_of(rule, totals[i], w[i]));
    }
}
