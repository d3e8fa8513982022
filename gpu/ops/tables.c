/* Variables, distinct ids, lookups and updates.
 *
 * On the card, Distinct keeps every id in its place, and its index gives each the place of the
 * first that is equal to it. A gradient then has rows of zeros for the repeats, which an update
 * skips. So no size depends on the ids, and the host need not wait to learn one. */
#include "gpu/ops/ops.h"
#include "gpu/table.h"
#include "optim/optimizer.h"
#include "optim/update.h"
#include "worker/cache/cache.h"

/* A variable's store has put it on the card, so nothing is left to do in a step. */
static void keep(sheaf_call *call G_GNUC_UNUSED) {}

static void distinct(sheaf_call *call) {
    size_t count = call->in->count;
    size_t slots = (size_t)2 << g_bit_storage(count);
    sheaf_distinct_arguments a = {.ids = sheaf_card_input(call, 0),
                                  .ids_out = call->out[0].data,
                                  .index = call->out[1].data,
                                  .slots =
                                      sheaf_card_scratch(call->device, slots * sizeof(uint32_t)),
                                  .mask = slots - 1};
    sheaf_card_fill(call->device, a.slots, 0, slots * sizeof *a.slots);
    SHEAF_LAUNCH(call->device, distinct_enter, a, count);
    SHEAF_LAUNCH(call->device, distinct_number, a, count);
}

/* An id that is left out as padding would need a count. */
static bool leaves_no_id_out(sheaf_claim *claim) {
    return !sheaf_attr_int(claim->node->attrs, "padded");
}

static bool is_cache(const sheaf_call *call) {
    return sheaf_attr_int(call->attrs, "cached");
}

static bool note_cache(sheaf_claim *claim) {
    if (sheaf_attr_int(sheaf_claim_source(claim, 0)->attrs, "capacity"))
        sheaf_attrs_merge(&claim->attrs, SHEAF_ATTRS(SHEAF_INT("cached", true)));
    return true;
}

/* A cache keeps its index on the host, since that must know what to fetch. */
static sheaf_table_arguments find_in_cache(const sheaf_call *call, const sheaf_tensor *ids) {
    uint32_t *places = sheaf_buffer_reserve(call->scratch, ids->count * sizeof *places);
    sheaf_device_rows rows = sheaf_cache_find(call->in->data, ids->data, ids->count,
                                              call->op != &sheaf_op_lookup, places);
    return (sheaf_table_arguments){
        .table = {.rows = rows.matrix,
                  .width = call->in->type.dims[1],
                  .row_floats = (int64_t)rows.floats},
        .numbers = sheaf_card_stage(call->device, places, ids->count * sizeof *places)};
}

static sheaf_table_arguments find_rows(const sheaf_call *call, int ids) {
    if (is_cache(call)) return find_in_cache(call, &call->in[ids]);
    size_t count = call->in[ids].count;
    sheaf_table_arguments a = {.table = sheaf_card_table_rows(call->in->data),
                               .ids = sheaf_card_input(call, ids),
                               .numbers =
                                   sheaf_card_scratch(call->device, count * sizeof(uint32_t))};
    SHEAF_LAUNCH(call->device, table_find, a, count);
    return a;
}

static void lookup(sheaf_call *call) {
    sheaf_table_arguments a = find_rows(call, 1);
    a.out = call->out->data;
    a.reads_first_values = a.table.initial || sheaf_attr_int(call->attrs, "training");
    SHEAF_LAUNCH(call->device, table_read, a, call->out->count);
}

/* The inputs are (variable, step, [ids, [their index,]] examples, gradient). */
enum { STEP = 1, IDS, INDEX, INPUTS_WITH_INDEX = 6 };

static void launch_update(const sheaf_call *call, sheaf_update_arguments a) {
    const sheaf_tensor *gradients = &call->in[call->n_in - 1];
    float share = 1 / (float)sheaf_tensor_int(gradients - 1, 0);
    sheaf_step_rule rule =
        sheaf_step_rule_of(call->attrs, sheaf_tensor_int(&call->in[STEP], 0), share);
    a.rule = sheaf_card_stage(call->device, &rule, sizeof rule);
    a.gradients = gradients->data;
    a.by_rows = rule.type == SHEAF_ROWWISE_ADAGRAD;
    SHEAF_LAUNCH(call->device, update, a, a.by_rows ? call->in[IDS].count : gradients->count);
}

static void update_dense(sheaf_call *call) {
    launch_update(
        call, (sheaf_update_arguments){.rows = call->in->data, .width = (int64_t)call->in->count});
}

static void update_rows(sheaf_call *call) {
    size_t count = call->in[IDS].count;
    if (!is_cache(call) && !sheaf_card_table_begin_update(call->in->data, count, &call->error))
        return;
    sheaf_table_arguments found = find_rows(call, IDS);
    if (call->n_in == INPUTS_WITH_INDEX && call->in[INDEX].on_device)
        found.index = call->in[INDEX].data;
    if (!is_cache(call)) SHEAF_LAUNCH(call->device, table_enter, found, count);
    launch_update(call, (sheaf_update_arguments){.rows = found.table.rows,
                                                 .numbers = found.numbers,
                                                 .width = found.table.width,
                                                 .row_floats = found.table.row_floats});
}

static bool mean_update_shape(sheaf_call *call, GError **error) {
    return sheaf_op_update.shape(call, error);
}

static const sheaf_op mean_update_op = {
    .name = "MeanUpdate", .traits = SHEAF_OP_UPDATE | SHEAF_OP_ROOT, .shape = mean_update_shape};

static bool follows_mean(sheaf_claim *claim) {
    claim->op = &mean_update_op;
    return sheaf_claim_absorb(claim, claim->node->n_in - 1, &sheaf_op_mean);
}

static bool takes_index_too(sheaf_claim *claim) {
    sheaf_value ids = claim->node->edges[IDS];
    if (!follows_mean(claim)) return false;
    if (sheaf_graph_source(claim->graph, ids, &sheaf_op_distinct))
        g_array_insert_vals(claim->inputs, INDEX, (sheaf_value[]){sheaf_output(ids, 1)}, 1);
    return note_cache(claim);
}

const sheaf_rule sheaf_card_table_rules[] = {
    {&sheaf_op_variable, keep, NULL},
    {&sheaf_op_table, keep, NULL},
    {&sheaf_op_distinct, distinct, leaves_no_id_out},
    {&sheaf_op_lookup, lookup, note_cache},
    {&sheaf_op_update, update_dense, follows_mean},
    {&sheaf_op_update_rows, update_rows, takes_index_too},
    {0},
};
