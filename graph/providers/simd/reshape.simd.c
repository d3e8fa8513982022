/* Vector twins of the kernels in graph/ops/reshape.c, and of the sums. */
#include <string.h>

#include "graph/ops/ops.h"
#include "graph/providers/provider.h"
#include "graph/providers/simd/vec.h"

static void sum_range(const void *data, size_t from, size_t to,
                      sheaf_buffer *scratch G_GNUC_UNUSED) {
    const sheaf_call *call = data;
    const float *so_far = (const float *)call->in[0].data + from;
    float *y = (float *)call->out[0].data + from;
    if (call->n_in == 1) vec_copy(y, so_far, to - from);
    for (int input = 1; input < call->n_in; input++, so_far = y) {
        const float *x = (const float *)call->in[input].data + from;
        VEC_LOOP(to - from, vec_store(y + i, n, vec_load(so_far + i, n) + vec_load(x + i, n)));
    }
}

static void sum(sheaf_call *call) {
    sheaf_pool_share(call->pool, call->out[0].count, sheaf_pool_grain(0), sum_range, call,
                     call->scratch);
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

/* A tensor and its pieces along an axis, each seen as `rows` rows. */
typedef struct {
    const sheaf_tensor *whole, *pieces;
    int count;
    bool joins;
    size_t rows;
} interleaving;

static void interleave_range(const void *data, size_t from, size_t to,
                             sheaf_buffer *scratch G_GNUC_UNUSED) {
    const interleaving *job = data;
    size_t pitch = job->whole->count / job->rows;
    float *start = (float *)job->whole->data + from * pitch;
    for (int p = 0; p < job->count; p++) {
        size_t width = job->pieces[p].count / job->rows;
        float *piece = (float *)job->pieces[p].data + from * width;
        if (job->joins)
            VEC_BY_WIDTH(width, copy_rows, start, pitch, piece, width, to - from);
        else
            VEC_BY_WIDTH(width, copy_rows, piece, width, start, pitch, to - from);
        start += width;
    }
}

static void interleave(const sheaf_call *call, interleaving job) {
    if (!job.whole->count) return;
    job.rows =
        (size_t)sheaf_type_span(&job.whole->type, 0, (int)sheaf_attr_int(call->attrs, "axis"));
    sheaf_pool_share(call->pool, job.rows, sheaf_pool_grain(job.whole->count / job.rows),
                     interleave_range, &job, call->scratch);
}

static void concat(sheaf_call *call) {
    interleave(
        call,
        (interleaving){.whole = call->out, .pieces = call->in, .count = call->n_in, .joins = true});
}

static void split(sheaf_call *call) {
    interleave(call,
               (interleaving){
                   .whole = call->in, .pieces = call->out, .count = call->n_out, .joins = false});
}

static bool floats_on_an_inner_axis(sheaf_claim *claim) {
    return input_type(claim, 0).dtype == SHEAF_F32 &&
           sheaf_attr_int(claim->node->attrs, "axis") > 0;
}

const sheaf_rule SHEAF_SIMD(sheaf_reshape_rules)[] = {
    {&sheaf_op_sum, sum, NULL},
    {&sheaf_op_sum_to, sum_rows, sums_rows},
    {&sheaf_op_concat, concat, floats_on_an_inner_axis},
    {&sheaf_op_split, split, floats_on_an_inner_axis},
    {0},
};
