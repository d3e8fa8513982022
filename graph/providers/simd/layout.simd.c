/* Vector twins of the kernels in graph/ops/layout.c, and of the sums. */
#include <string.h>

#include "graph/ops/ops.h"
#include "graph/providers/provider.h"
#include "graph/providers/simd/vec.h"

static void sum(sheaf_call *call) {
    const float *so_far = call->in[0].data;
    float *y = call->out[0].data;
    size_t count = call->out[0].count;
    if (call->n_in == 1) vec_copy(y, so_far, count);
    for (int input = 1; input < call->n_in; input++, so_far = y) {
        const float *x = call->in[input].data;
        VEC_LOOP(count, vec_store(y + i, n, vec_load(so_far + i, n) + vec_load(x + i, n)));
    }
}

static sheaf_type input_type(const sheaf_claim *claim, int input) {
    return sheaf_graph_type(claim->graph, claim->node->edges[input]);
}

/* A bias's gradient: the sum of a matrix's rows. */
static void sum_rows(sheaf_call *call) {
    size_t width = call->out[0].count;
    const float *x = call->in[0].data;
    float *y = memset(call->out[0].data, 0, width * sizeof *y);
    for (size_t at = 0; at < call->in[0].count; at += width) vec_accumulate(y, x + at, width);
}

static bool sums_rows(sheaf_claim *claim) {
    sheaf_type x = input_type(claim, 0);
    sheaf_type like = input_type(claim, 1);
    return x.rank == 2 && like.rank == 1 && x.dims[1] > 1 && x.dims[1] == like.dims[0];
}

VEC_INLINE void copy_rows(float *to, size_t to_pitch, const float *from, size_t from_pitch,
                          size_t rows, size_t width) {
    for (size_t r = 0; r < rows; r++) vec_copy(to + r * to_pitch, from + r * from_pitch, width);
}

/* Copies between a tensor and its pieces along `axis`. */
static void interleave(const sheaf_tensor *whole, const sheaf_tensor *pieces, int count, int axis,
                       bool join) {
    if (!whole->count) return;
    size_t rows = (size_t)sheaf_type_span(&whole->type, 0, axis);
    size_t pitch = whole->count / rows;
    float *start = whole->data;
    for (int p = 0; p < count; p++) {
        size_t width = pieces[p].count / rows;
        if (join)
            VEC_BY_WIDTH(width, copy_rows, start, pitch, pieces[p].data, width, rows);
        else
            VEC_BY_WIDTH(width, copy_rows, pieces[p].data, width, start, pitch, rows);
        start += width;
    }
}

static void concat(sheaf_call *call) {
    interleave(call->out, call->in, call->n_in, (int)sheaf_attr_int(call->attrs, "axis"), true);
}

static void split(sheaf_call *call) {
    interleave(call->in, call->out, call->n_out, (int)sheaf_attr_int(call->attrs, "axis"), false);
}

static bool floats_on_an_inner_axis(sheaf_claim *claim) {
    return input_type(claim, 0).dtype == SHEAF_F32 &&
           sheaf_attr_int(claim->node->attrs, "axis") > 0;
}

const sheaf_rule SHEAF_SIMD(sheaf_layout_rules)[] = {
    {&sheaf_op_sum, sum, NULL},
    {&sheaf_op_sum_to, sum_rows, sums_rows},
    {&sheaf_op_concat, concat, floats_on_an_inner_axis},
    {&sheaf_op_split, split, floats_on_an_inner_axis},
    {0},
};
