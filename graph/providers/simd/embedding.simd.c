/* Vector twins of the kernels in graph/ops/embedding.c. */
#include <string.h>

#include "graph/ops/ops.h"
#include "graph/providers/provider.h"
#include "graph/providers/simd/vec.h"

VEC_INLINE void gather_rows(float *out, const float *rows, const int32_t *index, size_t count,
                            size_t width) {
    for (size_t r = 0; r < count; r++)
        vec_copy(out + r * width, rows + (size_t)index[r] * width, width);
}

static void gather_range(const void *data, size_t from, size_t to,
                         sheaf_buffer *scratch G_GNUC_UNUSED) {
    const sheaf_call *call = data;
    size_t width = (size_t)call->in[0].type.dims[1];
    VEC_BY_WIDTH(width, gather_rows, (float *)call->out[0].data + from * width, call->in[0].data,
                 (const int32_t *)call->in[1].data + from, to - from);
}

static void gather(sheaf_call *call) {
    sheaf_pool_share(call->pool, call->in[1].count,
                     sheaf_pool_grain((size_t)call->in[0].type.dims[1]), gather_range, call,
                     call->scratch);
}

/* Adds up the output's rows [first, end). Each is summed in the order of the index, whatever range
 * it is in. The places that belong to it are picked out first, since a branch could not be
 * predicted. */
VEC_INLINE void scatter_rows(float *out, size_t first, size_t end, const float *rows,
                             const int32_t *index, size_t count, size_t width) {
    enum { BLOCK = 512 };
    uint32_t own[BLOCK];
    for (size_t at = 0; at < count; at += BLOCK) {
        size_t found = 0;
        for (size_t r = at; r < MIN(at + BLOCK, count); r++) {
            own[found] = (uint32_t)r;
            found += (size_t)index[r] - first < end - first;
        }
        for (size_t k = 0; k < found; k++)
            vec_accumulate(out + (size_t)index[own[k]] * width, rows + own[k] * width, width);
    }
}

VEC_INLINE void scatter_all_rows(float *out, const float *rows, const int32_t *index, size_t count,
                                 size_t width) {
    for (size_t r = 0; r < count; r++)
        vec_accumulate(out + (size_t)index[r] * width, rows + r * width, width);
}

static void scatter_range(const void *data, size_t from, size_t to,
                          sheaf_buffer *scratch G_GNUC_UNUSED) {
    const sheaf_call *call = data;
    size_t width = (size_t)call->out[0].type.dims[1];
    const int32_t *index = call->in[1].data;
    float *out = call->out[0].data;
    memset(out + from * width, 0, (to - from) * width * sizeof *out);
    for (int input = 2; input < call->n_in && width; input++) {
        size_t count = call->in[input].count / width;
        if ((to - from) * width == call->out->count)
            VEC_BY_WIDTH(width, scatter_all_rows, out, call->in[input].data, index, count);
        else
            VEC_BY_WIDTH(width, scatter_rows, out, from, to, call->in[input].data, index, count);
        index += count;
    }
}

static void scatter_add(sheaf_call *call) {
    const int64_t *dims = call->out[0].type.dims;
    sheaf_pool_share(call->pool, (size_t)dims[0], sheaf_pool_grain((size_t)dims[1]), scatter_range,
                     call, call->scratch);
}

/* Rows that were to be concatenated are read where they lie. */
static bool skip_concat(sheaf_claim *claim) {
    if (sheaf_attr_int(sheaf_claim_source(claim, 2)->attrs, "axis") == 0)
        sheaf_claim_absorb(claim, 2, &sheaf_op_concat);
    return true;
}

/* A lookup and the sum over its fields, without the rows in between: (rows, index[batch, fields]).
 */
static bool gather_sum_shape(sheaf_call *call, GError **error) {
    if (!sheaf_op_gather.shape(call, error)) return false;
    call->out[0].type = SHEAF_TYPE(SHEAF_F32, call->out[0].type.dims[0], call->out[0].type.dims[2]);
    return true;
}

static const sheaf_op gather_sum_op = {.name = "GatherSum",
                                       .traits = SHEAF_OP_PURE | SHEAF_OP_INDEXES,
                                       .outputs = 1,
                                       .shape = gather_sum_shape,
                                       .is_rowwise = sheaf_rowwise_always};

VEC_INLINE void sum_rows(float *out, const float *rows, const int32_t *index, size_t batch,
                         size_t fields, size_t width) {
    for (size_t b = 0; b < batch; b++, index += fields, out += width)
        VEC_LOOP(width, {
            vec sum = vec_of(0);
            for (size_t f = 0; f < fields; f++)
                sum += vec_load(rows + (size_t)index[f] * width + i, n);
            vec_store(out + i, n, sum);
        });
}

static void gather_sum(sheaf_call *call) {
    const int64_t *dims = call->in[1].type.dims;
    size_t width = (size_t)call->in[0].type.dims[1];
    VEC_BY_WIDTH(width, sum_rows, call->out[0].data, call->in[0].data, call->in[1].data,
                 (size_t)dims[0], (size_t)dims[1]);
}

static bool follows_gather(sheaf_claim *claim) {
    claim->op = &gather_sum_op;
    return sheaf_claim_absorb(claim, 0, &sheaf_op_gather);
}

/* Its gradient: (like, index[batch, fields], dy[batch, width]). */
static bool scatter_sum_shape(sheaf_call *call, GError **error) {
    const sheaf_type *dy = &call->in[2].type;
    sheaf_tensor spread[] = {
        call->in[0], call->in[1],
        sheaf_tensor_of(
            SHEAF_TYPE(SHEAF_F32, dy->dims[0], sheaf_attr_int(call->attrs, "fields"), dy->dims[1]),
            NULL)};
    sheaf_call whole = *call;
    whole.in = spread;
    return sheaf_op_scatter_add.shape(&whole, error);
}

static const sheaf_op scatter_sum_op = {
    .name = "GatherSumGrad", .traits = SHEAF_OP_PURE, .outputs = 1, .shape = scatter_sum_shape};

VEC_INLINE void spread_rows(float *out, const float *dy, const int32_t *index, size_t batch,
                            size_t fields, size_t width) {
    for (size_t b = 0; b < batch; b++, dy += width)
        for (size_t f = 0; f < fields; f++)
            vec_accumulate(out + (size_t)*index++ * width, dy, width);
}

static void scatter_sum(sheaf_call *call) {
    size_t width = (size_t)call->out[0].type.dims[1];
    VEC_BY_WIDTH(width, spread_rows, memset(call->out[0].data, 0, sheaf_tensor_bytes(call->out)),
                 call->in[2].data, call->in[1].data, (size_t)call->in[2].type.dims[0],
                 (size_t)sheaf_attr_int(call->attrs, "fields"));
}

static bool follows_field_sum_grad(sheaf_claim *claim) {
    claim->op = &scatter_sum_op;
    return sheaf_claim_absorb(claim, 2, &sheaf_op_field_sum_grad);
}

const sheaf_rule SHEAF_SIMD(sheaf_embedding_rules)[] = {
    {&sheaf_op_gather, gather, NULL},
    {&sheaf_op_field_sum, gather_sum, follows_gather},
    {&sheaf_op_scatter_add, scatter_sum, follows_field_sum_grad},
    {&sheaf_op_scatter_add, scatter_add, skip_concat},
    {0},
};
