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

static void gather(sheaf_call *call) {
    size_t width = (size_t)call->in[0].type.dims[1];
    VEC_BY_WIDTH(width, gather_rows, call->out[0].data, call->in[0].data, call->in[1].data,
                 call->in[1].count);
}

VEC_INLINE void scatter_rows(float *out, const float *rows, const int32_t *index, size_t count,
                             size_t width) {
    for (size_t r = 0; r < count; r++)
        vec_accumulate(out + (size_t)index[r] * width, rows + r * width, width);
}

static void scatter_add(sheaf_call *call) {
    size_t width = (size_t)call->out[0].type.dims[1];
    const int32_t *index = call->in[1].data;
    float *out = memset(call->out[0].data, 0, sheaf_tensor_bytes(call->out));
    for (int input = 2; input < call->n_in && width; input++) {
        size_t count = call->in[input].count / width;
        VEC_BY_WIDTH(width, scatter_rows, out, call->in[input].data, index, count);
        index += count;
    }
}

/* Rows that were to be concatenated are read where they lie. */
static bool skip_concat(sheaf_claim *claim) {
    if (sheaf_attr_int(sheaf_claim_source(claim, 2)->attrs, "axis") == 0)
        sheaf_claim_absorb(claim, 2, &sheaf_op_concat);
    return true;
}

const sheaf_rule SHEAF_SIMD(sheaf_embedding_rules)[] = {
    {&sheaf_op_gather, gather, NULL},
    {&sheaf_op_scatter_add, scatter_add, skip_concat},
    {0},
};
