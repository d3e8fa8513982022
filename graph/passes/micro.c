/* The Micro pass. The copies come micro-batch by micro-batch, so a process prefers an earlier
 * micro-batch's backward pass to a later one's forward pass. */
#include "graph/ir/walk.h"
#include "graph/ops/build.h"
#include "graph/passes/modes.h"

typedef struct {
    sheaf_graph *graph;
    int count, micro_batches;
    bool *repeated; /* by node */
    int *copies;    /* by micro-batch, then node */
} repeater;

static bool varies_by_example(const sheaf_node *input) {
    return input->types[0].rank || g_str_equal(input->name, SHEAF_INPUT_POSITION);
}

static void mark_repeated(const repeater *r) {
    for (int i = 0; i < r->count; i++) {
        const sheaf_node *node = r->graph->nodes[i];
        r->repeated[i] = sheaf_node_is(node, SHEAF_OP_INPUT) && varies_by_example(node);
        if (sheaf_node_is(node, SHEAF_OP_ROOT) || node->op == &sheaf_op_mean) continue;
        for (int e = 0; e < node->n_in; e++) r->repeated[i] |= r->repeated[node->edges[e].node];
    }
}

static sheaf_value copy_in(const repeater *r, sheaf_value value, int micro_batch) {
    if (r->repeated[value.node])
        value.node = r->copies[(size_t)micro_batch * r->count + value.node];
    return value;
}

/* The loss has labels, and bags have sizes, so those inputs are there already. */
static sheaf_value add_portion(const repeater *r, int input, int micro_batch) {
    const sheaf_type *type = r->graph->nodes[input]->types;
    sheaf_value in[2] = {{input, 0}};
    const sheaf_op *op = !type->rank                          ? &sheaf_op_portion_start
                         : type->dims[0] == SHEAF_DIM_UNKNOWN ? &sheaf_op_portion_bags
                                                              : &sheaf_op_portion;
    g_autofree char *sizes =
        op == &sheaf_op_portion_bags ? sheaf_bag_sizes_input(r->graph->nodes[input]->name) : NULL;
    if (op != &sheaf_op_portion) in[1] = sheaf_input(r->graph, sizes ?: SHEAF_INPUT_LABELS, *type);
    return sheaf_graph_declare(
        r->graph, op, (sheaf_values){in, op->min_inputs},
        SHEAF_ATTRS(SHEAF_INT("lap", micro_batch), SHEAF_INT("laps", r->micro_batches)), type, 1);
}

static void add_copy(const repeater *r, int index, int micro_batch) {
    const sheaf_node *node = r->graph->nodes[index];
    g_autofree char *name = g_strdup_printf("lap%d", micro_batch);
    g_autofree sheaf_value *inputs = g_new(sheaf_value, (size_t)node->n_in + 1);
    for (int e = 0; e < node->n_in; e++) inputs[e] = copy_in(r, node->edges[e], micro_batch);
    sheaf_graph_scope(r->graph, node->name, node->owner);
    sheaf_value copy =
        sheaf_node_is(node, SHEAF_OP_INPUT)
            ? sheaf_graph_name(r->graph, add_portion(r, index, micro_batch), name)
            : sheaf_graph_copy(r->graph, node, (sheaf_values){inputs, node->n_in}, name);
    r->graph->nodes[copy.node]->micro_batch = micro_batch;
    r->copies[(size_t)micro_batch * r->count + index] = copy.node;
}

static sheaf_value join_copies(const repeater *r, const sheaf_op *op, sheaf_value value) {
    g_autofree sheaf_value *all = g_new(sheaf_value, (size_t)r->micro_batches);
    for (int micro_batch = 0; micro_batch < r->micro_batches; micro_batch++)
        all[micro_batch] = copy_in(r, value, micro_batch);
    return sheaf_graph_add(r->graph, op, (sheaf_values){all, r->micro_batches}, NULL);
}

/* Each sum is taken where its terms arise, so that they cross as one. */
static sheaf_gradient add_up(const repeater *r, sheaf_gradient terms) {
    const sheaf_node *source = r->graph->nodes[terms.values.node];
    sheaf_graph_scope(r->graph, source->name, source->owner);
    if (!sheaf_value_exists(terms.ids))
        return (sheaf_gradient){join_copies(r, &sheaf_op_sum, terms.values), terms.ids};
    sheaf_value ids = join_copies(r, &sheaf_op_concat, terms.ids);
    return sheaf_merge(r->graph, ids, join_copies(r, &sheaf_op_concat, terms.values));
}

/* The loss adds up, and each example's outputs are put back in their order. */
static sheaf_value join_output(const repeater *r, const sheaf_node *output) {
    const sheaf_node *source = r->graph->nodes[output->edges[0].node];
    sheaf_graph_scope(r->graph, source->name, source->owner);
    bool by_example = g_str_equal(output->name, SHEAF_OUTPUT_RAW);
    return join_copies(r, by_example ? &sheaf_op_concat : &sheaf_op_sum, output->edges[0]);
}

static void read_all_copies(const repeater *r, int index) {
    sheaf_node *node = r->graph->nodes[index];
    if (sheaf_node_is(node, SHEAF_OP_OUTPUT)) node->edges[0] = join_output(r, node);
    if (!sheaf_node_is(node, SHEAF_OP_UPDATE)) return;
    sheaf_update update = sheaf_update_read(r->graph, index);
    update.gradient = add_up(r, update.gradient);
    sheaf_graph_scope(r->graph, r->graph->nodes[update.variable.node]->name, node->owner);
    sheaf_update_add(r->graph, &update);
    sheaf_graph_replace(r->graph, index, SHEAF_NO_VALUE);
}

bool sheaf_pass_micro(sheaf_graph *graph, int micro_batches, GError **error) {
    int count = graph->n_nodes;
    g_autofree bool *repeated = g_new0(bool, (size_t)count + 1);
    g_autofree int *copies = g_new0(int, (size_t)micro_batches *count + 1);
    repeater r = {.graph = graph,
                  .count = count,
                  .micro_batches = micro_batches,
                  .repeated = repeated,
                  .copies = copies};
    mark_repeated(&r);
    for (int micro_batch = 0; micro_batch < micro_batches; micro_batch++)
        for (int i = 0; i < count; i++)
            if (repeated[i]) add_copy(&r, i, micro_batch);
    int sums = graph->n_nodes;
    for (int i = 0; i < count; i++) read_all_copies(&r, i);
    for (int i = sums; i < graph->n_nodes; i++) graph->nodes[i]->micro_batch = micro_batches - 1;
    return sheaf_graph_settle(graph, error);
}
