/* Vector twins of the kernels that work along a tensor's last axis: the softmax of
 * graph/ops/along.c, and the maximum of graph/ops/reduce.c. */
#include "graph/ops/ops.h"
#include "graph/providers/provider.h"
#include "graph/providers/simd/vec.h"

enum { BLOCK_FLOATS = 2048 }; /* they stay in the first-level cache from pass to pass */

/* A last, partial vector overlaps the one before. NaNs are left to the caller. */
VEC_INLINE float greatest(const float *x, size_t width) {
    vec most = vec_load(x + width - LANES, LANES);
    for (size_t i = 0; i + LANES < width; i += LANES) most = vec_max(most, vec_load(x + i, LANES));
    return vec_greatest(most);
}

VEC_INLINE float total_of(const float *x, size_t width) {
    vec sum = vec_of(0);
    VEC_LOOP(width, sum += vec_load(x + i, n));
    return vec_total(sum);
}

static size_t width_of(const sheaf_call *call) {
    return (size_t)call->in[0].type.dims[call->in[0].type.rank - 1];
}

/* The exponentials of many rows are taken in one loop, so that short rows waste no lanes. */
static void softmax_rows(const void *data, size_t from, size_t to, sheaf_buffer *scratch) {
    const sheaf_call *call = data;
    size_t width = width_of(call);
    size_t block = MAX(BLOCK_FLOATS / width, 1);
    float *powers = sheaf_buffer_reserve(scratch, block * width * sizeof *powers);
    for (size_t first = from; first < to; first += block) {
        size_t count = MIN(block, to - first) * width;
        const float *x = (const float *)call->in[0].data + first * width;
        float *y = (float *)call->out[0].data + first * width;
        for (size_t at = 0; at < count; at += width) {
            float most = greatest(x + at, width);
            VEC_LOOP(width, vec_store(powers + at + i, n, vec_load(x + at + i, n) - most));
        }
        for (size_t i = 0; i < count; i++) powers[i] = sheaf_exp(powers[i]);
        for (size_t at = 0; at < count; at += width) {
            float share = 1 / total_of(powers + at, width);
            VEC_LOOP(width, vec_store(y + at + i, n, vec_load(powers + at + i, n) * share));
        }
    }
}

static void maximum_rows(const void *data, size_t from, size_t to,
                         sheaf_buffer *scratch G_GNUC_UNUSED) {
    const sheaf_call *call = data;
    size_t width = width_of(call);
    for (size_t row = from; row < to; row++) {
        const float *x = (const float *)call->in[0].data + row * width;
        vec numbers = vec_of(0); /* NaN in any lane that has met one */
        VEC_LOOP(width, numbers += vec_min(vec_of(0), vec_max(vec_of(0), vec_load(x + i, n))));
        ((float *)call->out[0].data)[row] = greatest(x, width) + vec_total(numbers);
    }
}

static void by_rows(sheaf_call *call, sheaf_range_work work) {
    size_t width = width_of(call);
    sheaf_pool_share(call->pool, call->in[0].count / width, sheaf_pool_grain(width), work, call,
                     call->scratch);
}

static void softmax(sheaf_call *call) {
    by_rows(call, softmax_rows);
}

static void maximum(sheaf_call *call) {
    by_rows(call, maximum_rows);
}

/* Its last axis, if that is of floats and fills a vector; else -1. */
static int long_last_axis(const sheaf_claim *claim) {
    sheaf_type x = sheaf_graph_type(claim->graph, claim->node->edges[0]);
    return x.dtype == SHEAF_F32 && x.rank && x.dims[x.rank - 1] >= LANES ? x.rank - 1 : -1;
}

static bool is_along_last_axis(sheaf_claim *claim) {
    return sheaf_attr_int(claim->node->attrs, "axis") == long_last_axis(claim);
}

static bool reduces_last_axis(sheaf_claim *claim) {
    int last = long_last_axis(claim);
    return last >= 0 && sheaf_attr_int(claim->node->attrs, "axes") == 1 << last;
}

const sheaf_rule SHEAF_SIMD(sheaf_along_rules)[] = {
    {&sheaf_op_softmax, softmax, is_along_last_axis},
    {&sheaf_op_reduce_max, maximum, reduces_last_axis},
    {0},
};
