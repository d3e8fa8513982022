/* Vector twins of the kernels in kernels.c. Each takes `n` weights `w`, which it gives back
 * updated, and their gradient; `state` points at their first slot. */
#include <math.h>

#include "graph/providers/simd/vec.h"
#include "optim/optimizer.h"

VEC_INLINE vec gradient_of(const sheaf_step_rule *r, vec total, vec w) {
    vec clipped = vec_min(vec_of(r->clip), vec_max(vec_of(-r->clip), total * r->scale));
    return vec_fma(vec_of(r->decay), w, clipped);
}

VEC_INLINE vec sgd(const sheaf_step_rule *r, vec w, vec g, float *state, size_t n) {
    if (r->momentum != 0) {
        g += r->momentum * vec_load(state, n);
        vec_store(state, n, g);
    }
    return w - r->lr * g;
}

VEC_INLINE vec adagrad(const sheaf_step_rule *r, vec w, vec g, float *state, size_t n) {
    vec squares = vec_fma(g, g, vec_load(state, n));
    vec_store(state, n, squares);
    return w - r->lr * g / (vec_sqrt(squares) + r->eps);
}

VEC_INLINE vec adam(const sheaf_step_rule *r, vec w, vec g, float *state, size_t pitch, size_t n) {
    vec m = r->beta1 * vec_load(state, n) + r->rest1 * g;
    vec v = r->beta2 * vec_load(state + pitch, n) + r->rest2 * g * g;
    vec_store(state, n, m);
    vec_store(state + pitch, n, v);
    return w * r->shrink - r->lr * m / (vec_sqrt(v) * r->correction + r->eps);
}

VEC_INLINE vec magnitude(vec x) {
    return vec_max(-x, x);
}

/* `size` with the sign of x, and 0 where x is. */
VEC_INLINE vec signed_like(float size, vec x) {
    vec zero = vec_of(0);
    return vec_if_greater(x, zero, vec_of(size), vec_if_greater(zero, x, vec_of(-size), zero));
}

VEC_INLINE vec ftrl(const sheaf_step_rule *r, vec w, vec g, float *state, size_t pitch, size_t n) {
    vec squares = vec_load(state, n);
    vec z = vec_load(state + pitch, n);
    vec before = vec_sqrt(squares);
    vec start = -w * ((r->beta + before) / r->lr + r->l2) - signed_like(r->l1, w);
    z = vec_if_greater(magnitude(z), vec_of(0), z, start);
    squares += g * g;
    vec after = vec_sqrt(squares);
    z += g - (after - before) / r->lr * w;
    vec_store(state, n, squares);
    vec_store(state + pitch, n, z);
    vec solved = (signed_like(r->l1, z) - z) / ((r->beta + after) / r->lr + r->l2);
    return vec_if_greater(magnitude(z), vec_of(r->l1), solved, z * 0.0F); /* NaN stays NaN */
}

VEC_INLINE void step(const sheaf_step_rule *r, sheaf_optimizer_type type, float *at,
                     const float *totals, size_t pitch, size_t n) {
    vec w = vec_load(at, n);
    vec g = gradient_of(r, vec_load(totals, n), w);
    if (type == SHEAF_SGD) w = sgd(r, w, g, at + pitch, n);
    if (type == SHEAF_ADAGRAD) w = adagrad(r, w, g, at + pitch, n);
    if (type == SHEAF_ADAM) w = adam(r, w, g, at + pitch, pitch, n);
    if (type == SHEAF_FTRL) w = ftrl(r, w, g, at + pitch, pitch, n);
    vec_store(at, n, w);
}

VEC_INLINE void each_row(const sheaf_step_rule *r, sheaf_optimizer_type type, sheaf_rows rows,
                         size_t width) {
    for (size_t row = 0; row < rows.count; row++, rows.gradients += width) {
        float *w = rows.rows[row];
        VEC_LOOP(width, step(r, type, w + i, rows.gradients + i, rows.pitch, n));
    }
}

VEC_INLINE void elementwise(const sheaf_step_rule *r, sheaf_optimizer_type type, sheaf_rows rows) {
    VEC_BY_WIDTH(rows.width, each_row, r, type, rows);
}

static void rowwise_adagrad(const sheaf_step_rule *r, sheaf_rows rows) {
    for (size_t row = 0; row < rows.count; row++, rows.gradients += rows.width) {
        float *w = rows.rows[row];
        vec squares = vec_of(0);
        VEC_LOOP(rows.width, {
            vec g = gradient_of(r, vec_load(rows.gradients + i, n), vec_load(w + i, n));
            squares = vec_fma(g, g, squares);
        });
        w[rows.width] += vec_total(squares) / (float)rows.width;
        float rate = r->lr / (sqrtf(w[rows.width]) + r->eps);
        VEC_LOOP(rows.width, {
            vec old = vec_load(w + i, n);
            vec_store(w + i, n, old - rate * gradient_of(r, vec_load(rows.gradients + i, n), old));
        });
    }
}

void SHEAF_SIMD(sheaf_optimize)(const sheaf_step_rule *rule, sheaf_rows rows) {
    const sheaf_step_rule r = *rule; /* a copy that no store can alias stays in registers */
    switch (r.type) {
    case SHEAF_SGD:
        elementwise(&r, SHEAF_SGD, rows);
        break;
    case SHEAF_ADAGRAD:
        elementwise(&r, SHEAF_ADAGRAD, rows);
        break;
    case SHEAF_ADAM:
    case SHEAF_ADAMW:
        elementwise(&r, SHEAF_ADAM, rows);
        break;
    case SHEAF_FTRL:
        elementwise(&r, SHEAF_FTRL, rows);
        break;
    case SHEAF_ROWWISE_ADAGRAD:
        rowwise_adagrad(&r, rows);
        break;
    case SHEAF_MOVING_AVERAGE:
        sheaf_optimize_plain(&r, rows);
        break;
    }
}
