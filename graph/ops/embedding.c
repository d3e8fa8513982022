/* From ids to rows and back: table lookups, gather, scatter and pooling. */
#include <string.h>

#include "graph/exec/store.h"
#include "graph/ops/build.h"

#define ANY_IDS SHEAF_TYPE(SHEAF_I64, SHEAF_DIM_UNKNOWN)
#define ANY_ROWS SHEAF_TYPE(SHEAF_F32, SHEAF_DIM_UNKNOWN, SHEAF_DIM_UNKNOWN)

static bool lookup_shape(sheaf_call *call, GError **error) {
    call->out[0].type = SHEAF_TYPE(SHEAF_F32, call->in[1].type.dims[0], call->in[0].type.dims[1]);
    return (call->in[0].type.dtype == SHEAF_TABLE || sheaf_refuse(error, "it needs a table")) &&
           sheaf_shape_expect(call, 1, ANY_IDS, error);
}

static void lookup_grad(sheaf_grad *g) {
    g->dx[0] = g->dy[0];
    g->ids = g->x[1];
}

static void lookup_range(const void *data, size_t from, size_t to,
                         sheaf_buffer *scratch G_GNUC_UNUSED) {
    const sheaf_call *call = data;
    bool training = sheaf_attr_int(call->attrs, "training");
    call->store->read(call->in[0].data, (const uint64_t *)call->in[1].data + from, to - from,
                      training ? SHEAF_READ_TO_TRAIN : SHEAF_READ_TO_EVALUATE,
                      (float *)call->out[0].data + from * (size_t)call->out[0].type.dims[1]);
}

static void lookup_run(sheaf_call *call) {
    enum { SHARED_KEYS = 256 }; /* fewer are not worth another thread */
    sheaf_pool_share(call->pool, call->in[1].count, SHARED_KEYS, lookup_range, call, call->scratch);
}

const sheaf_op sheaf_op_lookup = {
    .name = "Lookup",
    .traits = SHEAF_OP_LOOKUP,
    .min_inputs = 2,
    .outputs = 1,
    .shape = lookup_shape,
    .grad = lookup_grad,
    .run = lookup_run,
};

/* Input 1 must index the rows of input 0. Checking here covers every provider's kernel. An index on
 * a device comes from Distinct, so it is in range. */
static bool check_index(const sheaf_call *call, GError **error) {
    const sheaf_tensor *index = &call->in[1];
    if (index->type.dtype != SHEAF_I32 || index->type.rank == SHEAF_MAX_RANK)
        return sheaf_refuse(error, "the index must be i32, of rank %d at most", SHEAF_MAX_RANK - 1);
    if (call->building || index->on_device) return true;
    const int32_t *at = index->data;
    int32_t last = (int32_t)MIN(call->in[0].type.dims[0] - 1, INT32_MAX);
    uint32_t signs = 0;
    for (size_t i = 0; i < index->count; i++)
        signs |= (uint32_t)at[i] | ((uint32_t)last - (uint32_t)at[i]);
    return !(signs >> 31) || sheaf_refuse(error, "an index is out of range");
}

static bool gather_shape(sheaf_call *call, GError **error) {
    if (!sheaf_shape_expect(call, 0, ANY_ROWS, error) || !check_index(call, error)) return false;
    sheaf_type *out = &call->out[0].type;
    *out = call->in[1].type;
    out->dtype = SHEAF_F32;
    out->dims[out->rank++] = call->in[0].type.dims[1];
    return true;
}

static void gather_grad(sheaf_grad *g) {
    g->dx[0] = SHEAF_APPLY(g->graph, sheaf_op_scatter_add, g->x[0], g->x[1], g->dy[0]);
}

static void gather_run(sheaf_call *call) {
    size_t width = (size_t)call->in[0].type.dims[1];
    const float *rows = call->in[0].data;
    const int32_t *index = call->in[1].data;
    float *out = call->out[0].data;
    for (size_t i = 0; i < call->in[1].count; i++)
        memcpy(out + i * width, rows + (size_t)index[i] * width, width * sizeof *out);
}

const sheaf_op sheaf_op_gather = {
    .name = "Gather",
    .traits = SHEAF_OP_PURE | SHEAF_OP_INDEXES,
    .min_inputs = 2,
    .outputs = 1,
    .shape = gather_shape,
    .grad = gather_grad,
    .run = gather_run,
    .is_rowwise = sheaf_rowwise_always,
};

static bool scatter_add_shape(sheaf_call *call, GError **error) {
    const sheaf_type *rows = &call->in[2].type;
    if (!call->in[0].type.rank || !rows->rank) return sheaf_refuse(error, "a scalar has no rows");
    int64_t width = rows->dims[rows->rank - 1];
    call->out[0].type = SHEAF_TYPE(SHEAF_F32, call->in[0].type.dims[0], width);
    size_t elements = 0;
    for (int i = 2; i < call->n_in; i++) elements += call->in[i].count;
    if (!call->building && elements != call->in[1].count * (size_t)width)
        return sheaf_refuse(error, "the rows and the index differ in length");
    return check_index(call, error);
}

static void scatter_add_run(sheaf_call *call) {
    size_t width = (size_t)call->out[0].type.dims[1];
    const int32_t *index = call->in[1].data;
    float *out = call->out[0].data;
    memset(out, 0, sheaf_tensor_bytes(call->out));
    for (int input = 2; input < call->n_in; input++) {
        const float *rows = call->in[input].data;
        for (size_t at = 0; at < call->in[input].count; at += width, index++)
            for (size_t d = 0; d < width; d++) out[(size_t)*index * width + d] += rows[at + d];
    }
}

const sheaf_op sheaf_op_scatter_add = {
    .name = "ScatterAdd",
    .traits = SHEAF_OP_PURE | SHEAF_OP_FAN_IN,
    .min_inputs = 3,
    .outputs = 1,
    .shape = scatter_add_shape,
    .run = scatter_add_run,
};

enum { SUMS = 1 }; /* a variant */

static bool bag_shape(sheaf_call *call, GError **error) {
    const sheaf_tensor *sizes = &call->in[1];
    sheaf_type grid = SHEAF_TYPE(SHEAF_I32, SHEAF_DIM_UNKNOWN, SHEAF_DIM_UNKNOWN);
    if (!sheaf_shape_expect(call, 0, ANY_ROWS, error) || !sheaf_shape_expect(call, 1, grid, error))
        return false;
    call->out[0].type =
        SHEAF_TYPE(SHEAF_F32, sizes->type.dims[0], sizes->type.dims[1], call->in[0].type.dims[1]);
    int64_t total = 0;
    for (size_t i = 0; i < sizes->count; i++) total += ((const uint32_t *)sizes->data)[i];
    return call->building || total == call->in[0].type.dims[0] ||
           sheaf_refuse(error, "the bags' sizes do not add up to the rows");
}

static void bag_grad(sheaf_grad *g) {
    g->dx[0] = sheaf_graph_add(
        g->graph, g->op->variant == SUMS ? &sheaf_op_bag_sum_grad : &sheaf_op_bag_mean_grad,
        SHEAF_IN(g->x[0], g->x[1], g->dy[0]), NULL);
}

static float divisor_of(const sheaf_call *call, int32_t size) {
    return call->op->variant == SUMS ? 1 : (float)size;
}

/* An empty bag gives zeros. */
static void bag_run(sheaf_call *call) {
    size_t width = (size_t)call->in[0].type.dims[1];
    const float *row = call->in[0].data;
    const int32_t *sizes = call->in[1].data;
    float *mean = call->out[0].data;
    memset(mean, 0, sheaf_tensor_bytes(call->out));
    for (size_t bag = 0; bag < call->in[1].count; bag++, mean += width)
        for (int32_t i = 0; i < sizes[bag]; i++, row += width)
            for (size_t d = 0; d < width; d++) mean[d] += row[d] / divisor_of(call, sizes[bag]);
}

#define BAG_OP(op_name, kind)                                                                      \
    {                                                                                              \
        .name = (op_name), .traits = SHEAF_OP_PURE, .min_inputs = 2, .outputs = 1,                 \
        .shape = bag_shape, .grad = bag_grad, .run = bag_run, .variant = (kind)                    \
    }
const sheaf_op sheaf_op_bag_mean = BAG_OP("BagMean", 0);
const sheaf_op sheaf_op_bag_sum = BAG_OP("BagSum", SUMS);

static bool bag_grad_shape(sheaf_call *call, GError **error) {
    return bag_shape(call, error) && sheaf_shape_expect(call, 2, call->out[0].type, error) &&
           sheaf_shape_like_input(call, error);
}

static void bag_grad_run(sheaf_call *call) {
    size_t width = (size_t)call->in[0].type.dims[1];
    const int32_t *sizes = call->in[1].data;
    const float *dy = call->in[2].data;
    float *row = call->out[0].data;
    for (size_t bag = 0; bag < call->in[1].count; bag++, dy += width)
        for (int32_t i = 0; i < sizes[bag]; i++, row += width)
            for (size_t d = 0; d < width; d++) row[d] = dy[d] / divisor_of(call, sizes[bag]);
}

#define BAG_GRAD_OP(op_name, kind)                                                                 \
    {                                                                                              \
        .name = (op_name), .traits = SHEAF_OP_PURE, .min_inputs = 3, .outputs = 1,                 \
        .shape = bag_grad_shape, .run = bag_grad_run, .variant = (kind)                            \
    }
const sheaf_op sheaf_op_bag_mean_grad = BAG_GRAD_OP("BagMeanGrad", 0);
const sheaf_op sheaf_op_bag_sum_grad = BAG_GRAD_OP("BagSumGrad", SUMS);

static void bag_repeat_grad(sheaf_grad *g) {
    g->dx[2] = SHEAF_GRAD(bag_sum, g->dy[0], g->x[1]);
}

const sheaf_op sheaf_op_bag_repeat = {
    .name = "BagRepeat",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 3,
    .outputs = 1,
    .shape = bag_grad_shape,
    .grad = bag_repeat_grad,
    .run = bag_grad_run,
    .variant = SUMS,
};
