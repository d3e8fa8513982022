/* Gathers, their gradients, and bags. */
#include "gpu/ops/ops.h"

/* Input 1 counts along the middle axis of `indexed`. */
static sheaf_card_index index_of(const sheaf_call *call, const sheaf_type *indexed) {
    bool is_take = call->op == &sheaf_op_take || call->op == &sheaf_op_take_grad;
    sheaf_axis axis = sheaf_axis_of(indexed, (int)sheaf_attr_int(call->attrs, "from"),
                                    is_take ? (int)sheaf_attr_int(call->attrs, "to") : 1);
    return (sheaf_card_index){.places = sheaf_card_input(call, 1),
                              .place_bytes = (int64_t)sheaf_dtype_size(call->in[1].type.dtype),
                              .count = (int64_t)call->in[1].count,
                              .size = (int64_t)axis.size,
                              .inner = (int64_t)axis.inner};
}

static void take(sheaf_call *call) {
    sheaf_indexing_arguments a = {
        .index = index_of(call, &call->in->type), .in = call->in->data, .out = call->out->data};
    SHEAF_LAUNCH(call->device, take, a, call->out->count);
}

static void scatter_add(sheaf_call *call) {
    size_t count = call->out->count;
    if (!count) return;
    sheaf_scatter_arguments a = {.index = index_of(call, &call->out->type),
                                 .in = call->in[2].data,
                                 .out = call->out->data,
                                 .digits = 62 - (int64_t)g_bit_storage(call->in[1].count)};
    size_t bytes = count * sizeof *a.sums + count / (size_t)a.index.inner * sizeof *a.largest;
    a.sums = sheaf_card_scratch(call->device, bytes);
    if (!a.sums) return;
    a.largest = (uint32_t *)(a.sums + count);
    sheaf_card_fill(call->device, a.sums, 0, bytes);
    SHEAF_LAUNCH(call->device, scatter_scale, a, call->in[2].count);
    SHEAF_LAUNCH(call->device, scatter_add, a, call->in[2].count);
    SHEAF_LAUNCH(call->device, scatter_round, a, count);
}

static sheaf_bag_arguments bags_of(const sheaf_call *call) {
    const sheaf_op *op = call->op;
    size_t bags = call->in[1].count;
    int64_t *starts = sheaf_buffer_reserve(call->scratch, (bags + 1) * sizeof *starts);
    *starts = 0;
    for (size_t i = 0; i < bags; i++)
        starts[i + 1] = starts[i] + ((const int32_t *)call->in[1].data)[i];
    return (sheaf_bag_arguments){
        .rows = call->in[0].data,
        .dy = call->n_in > 2 ? call->in[2].data : NULL,
        .starts = sheaf_card_stage(call->device, starts, (bags + 1) * sizeof *starts),
        .out = call->out->data,
        .width = call->in[0].type.dims[1],
        .pooling = op == &sheaf_op_bag_mean || op == &sheaf_op_bag_mean_grad ? SHEAF_CARD_BAG_MEAN
                   : op == &sheaf_op_bag_max || op == &sheaf_op_bag_max_grad ? SHEAF_CARD_BAG_MAX
                                                                             : SHEAF_CARD_BAG_SUM};
}

static void pool(sheaf_call *call) {
    sheaf_bag_arguments a = bags_of(call);
    SHEAF_LAUNCH(call->device, bag, a, call->out->count);
}

static void spread(sheaf_call *call) {
    sheaf_bag_arguments a = bags_of(call);
    SHEAF_LAUNCH(call->device, bag_grad, a, call->in[2].count);
}

const sheaf_rule sheaf_card_indexing_rules[] = {
    {&sheaf_op_gather, take, NULL},
    {&sheaf_op_take, take, sheaf_claim_gives_floats},
    {&sheaf_op_scatter_add, scatter_add, NULL},
    {&sheaf_op_take_grad, scatter_add, sheaf_claim_gives_floats},
    {&sheaf_op_bag_sum, pool, NULL},
    {&sheaf_op_bag_mean, pool, NULL},
    {&sheaf_op_bag_max, pool, NULL},
    {&sheaf_op_bag_sum_grad, spread, NULL},
    {&sheaf_op_bag_mean_grad, spread, NULL},
    {&sheaf_op_bag_max_grad, spread, NULL},
    {&sheaf_op_bag_repeat, spread, NULL},
    {0},
};
