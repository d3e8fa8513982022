/* Vector twins of the kernels in graph/ops/interaction.c. */
#include "graph/ops/ops.h"
#include "graph/providers/provider.h"
#include "graph/providers/simd/vec.h"

enum { SHARED_EXAMPLES = 16 }; /* fewer are not worth another thread */

/* Examples [from, to), each with `out` floats of output and `dy` of gradient. */
static sheaf_fields examples_of(sheaf_fields s, size_t from, size_t to, size_t out, size_t dy) {
    s.batch = to - from;
    s.v += from * s.fields * s.dim;
    s.out += from * out;
    s.dy += from * dy;
    return s;
}

VEC_INLINE void sum_fields(sheaf_fields s, size_t dim) {
    for (size_t b = 0; b < s.batch; b++, s.v += s.fields * dim, s.out += dim)
        VEC_LOOP(dim, {
            vec sum = vec_of(0);
            for (size_t f = 0; f < s.fields; f++) sum += vec_load(s.v + f * dim + i, n);
            vec_store(s.out + i, n, sum);
        });
}

static void field_sum(sheaf_call *call) {
    sheaf_fields s = sheaf_fields_of(call);
    VEC_BY_WIDTH(s.dim, sum_fields, s);
}

VEC_INLINE void fm_examples(sheaf_fields s, size_t dim) {
    for (size_t b = 0; b < s.batch; b++, s.v += s.fields * dim) {
        vec pairs = vec_of(0);
        VEC_LOOP(dim, {
            vec before = vec_of(0);
            for (size_t f = 0; f < s.fields; f++) {
                vec v = vec_load(s.v + f * dim + i, n);
                pairs = vec_fma(before, v, pairs);
                before += v;
            }
        });
        s.out[b] = vec_total(pairs);
    }
}

static void fm(sheaf_call *call) {
    sheaf_fields s = sheaf_fields_of(call);
    VEC_BY_WIDTH(s.dim, fm_examples, s);
}

VEC_INLINE void fm_grad_examples(sheaf_fields s, size_t dim) {
    size_t size = s.fields * dim;
    for (size_t b = 0; b < s.batch; b++, s.v += size, s.out += size) {
        vec dy = vec_of(s.dy[b]);
        VEC_LOOP(dim, {
            vec sum = vec_of(0);
            for (size_t at = i; at < size; at += dim) sum += vec_load(s.v + at, n);
            for (size_t at = i; at < size; at += dim)
                vec_store(s.out + at, n, dy * (sum - vec_load(s.v + at, n)));
        });
    }
}

static void fm_grad_range(const void *call, size_t from, size_t to,
                          sheaf_buffer *scratch G_GNUC_UNUSED) {
    sheaf_fields s = sheaf_fields_of(call);
    VEC_BY_WIDTH(s.dim, fm_grad_examples, examples_of(s, from, to, s.fields * s.dim, 1));
}

static void fm_grad(sheaf_call *call) {
    sheaf_fields s = sheaf_fields_of(call);
    sheaf_pool_share(call->pool, s.batch, sheaf_pool_grain(s.fields * s.dim), fm_grad_range, call,
                     call->scratch);
}

/* With an example's vectors transposed, one vector's dot products with LANES others are a sum of
 * `dim` products, and none needs a sum across lanes. */
VEC_INLINE void dots_examples(sheaf_fields s, float *across, size_t dim) {
    for (size_t b = 0; b < s.batch; b++, s.v += s.fields * dim) {
        vec_transpose(across, s.fields, s.v, dim, s.fields, dim);
        for (size_t f = 1; f < s.fields; s.out += f++)
            VEC_LOOP(f, {
                vec dots = vec_of(0);
                for (size_t d = 0; d < dim; d++)
                    dots = vec_fma(vec_of(s.v[f * dim + d]), vec_load(across + d * s.fields + i, n),
                                   dots);
                vec_store(s.out + i, n, dots);
            });
    }
}

static void dots_range(const void *call, size_t from, size_t to, sheaf_buffer *scratch) {
    sheaf_fields s = sheaf_fields_of(call);
    s = examples_of(s, from, to, s.fields * (s.fields - 1) / 2, 0);
    float *across = sheaf_buffer_reserve(scratch, s.fields * s.dim * sizeof *across);
    VEC_BY_WIDTH(s.dim, dots_examples, s, across);
}

static void dots(sheaf_call *call) {
    sheaf_pool_share(call->pool, sheaf_fields_of(call).batch, SHARED_EXAMPLES, dots_range, call,
                     call->scratch);
}

VEC_INLINE void dots_grad_examples(sheaf_fields s, size_t dim) {
    for (size_t b = 0; b < s.batch; b++, s.v += s.fields * dim, s.out += s.fields * dim)
        for (size_t f = 0; f < s.fields; s.dy += f++)
            VEC_LOOP(dim, {
                vec mine = vec_load(s.v + f * dim + i, n);
                vec gradient = vec_of(0);
                for (size_t other = 0; other < f; other++) {
                    vec dy = vec_of(s.dy[other]);
                    float *theirs = s.out + other * dim + i;
                    gradient = vec_fma(dy, vec_load(s.v + other * dim + i, n), gradient);
                    vec_store(theirs, n, vec_fma(dy, mine, vec_load(theirs, n)));
                }
                vec_store(s.out + f * dim + i, n, gradient);
            });
}

static void dots_grad_range(const void *call, size_t from, size_t to,
                            sheaf_buffer *scratch G_GNUC_UNUSED) {
    sheaf_fields s = sheaf_fields_of(call);
    s = examples_of(s, from, to, s.fields * s.dim, s.fields * (s.fields - 1) / 2);
    VEC_BY_WIDTH(s.dim, dots_grad_examples, s);
}

static void dots_grad(sheaf_call *call) {
    sheaf_pool_share(call->pool, sheaf_fields_of(call).batch, SHARED_EXAMPLES, dots_grad_range,
                     call, call->scratch);
}

const sheaf_rule SHEAF_SIMD(sheaf_interaction_rules)[] = {
    {&sheaf_op_field_sum, field_sum, NULL}, {&sheaf_op_fm, fm, NULL},
    {&sheaf_op_fm_grad, fm_grad, NULL},     {&sheaf_op_dots, dots, NULL},
    {&sheaf_op_dots_grad, dots_grad, NULL}, {0},
};
