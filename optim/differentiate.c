/* The Differentiate pass. */
#include "graph/ir/walk.h"
#include "graph/ops/build.h"
#include "graph/passes/autodiff.h"
#include "optim/passes.h"
#include "optim/update.h"

/* Each head's columns are one output of the node. */
static sheaf_value split_output(sheaf_model *model, const sheaf_heads *heads) {
    if (heads->count == 1) return model->output;
    g_autofree int64_t *widths = g_new(int64_t, (size_t)heads->count);
    for (int i = 0; i < heads->count; i++) widths[i] = heads->each[i].width;
    return sheaf_split(model->graph, model->output, 1, widths, heads->count);
}

static sheaf_value add_head_loss(sheaf_graph *graph, const sheaf_head *head, sheaf_value outputs) {
    sheaf_type column = SHEAF_TYPE(SHEAF_F32, SHEAF_DIM_BATCH);
    sheaf_owner owner = graph->owner;
    graph->owner = (sheaf_owner){0};
    sheaf_value labels = sheaf_input(graph, head->labels, column);
    sheaf_value weights = sheaf_input(graph, head->weights, column);
    graph->owner = owner;
    sheaf_value loss = sheaf_graph_add(graph, &sheaf_op_loss, SHEAF_IN(outputs, labels, weights),
                                       SHEAF_ATTRS(SHEAF_INT("kind", head->loss->kind)));
    return head->weight == 1
               ? loss
               : SHEAF_APPLY(graph, sheaf_op_mul, loss, sheaf_scalar(graph, (float)head->weight));
}

static sheaf_value add_loss(sheaf_model *model, const sheaf_heads *heads) {
    sheaf_graph *graph = model->graph;
    sheaf_graph_scope(graph, "", (sheaf_owner){0});
    if (sheaf_value_exists(model->output)) graph->owner = graph->nodes[model->output.node]->owner;
    sheaf_value outputs = split_output(model, heads);
    g_autofree sheaf_value *terms = g_new(sheaf_value, (size_t)heads->count);
    for (int i = 0; i < heads->count; i++)
        terms[i] = add_head_loss(graph, &heads->each[i], i ? sheaf_output(outputs, i) : outputs);
    sheaf_value loss = sheaf_sum(graph, (sheaf_values){terms, heads->count});
    graph->owner = (sheaf_owner){0};
    sheaf_fetch(graph, SHEAF_OUTPUT_LOSS, loss);
    return loss;
}

/* `update` comes with its step and examples. */
static void add_update(sheaf_graph *graph, sheaf_update update, int variable,
                       sheaf_gradient gradient, const sheaf_optimizer *optimizer) {
    sheaf_node *node = graph->nodes[variable];
    bool table = sheaf_value_exists(gradient.ids);
    sheaf_attr *attrs = NULL;
    sheaf_optimizer_describe(optimizer, table, &attrs, &node->attrs);
    update.op = table ? &sheaf_op_update_rows : &sheaf_op_update;
    update.attrs = attrs;
    update.variable = (sheaf_value){variable, 0};
    update.gradient = gradient;
    sheaf_graph_scope(graph, node->name, node->owner);
    sheaf_update_add(graph, &update);
    sheaf_attrs_free(attrs);
}

static void limit_table(sheaf_node *table, const sheaf_objective *objective) {
    if (objective->admit_after > 1)
        sheaf_attrs_merge(&table->attrs,
                          SHEAF_ATTRS(SHEAF_INT("admit_after", objective->admit_after)));
    if (objective->evict_after)
        sheaf_attrs_merge(&table->attrs,
                          SHEAF_ATTRS(SHEAF_INT("evict_after", objective->evict_after)));
}

bool sheaf_pass_differentiate(sheaf_model *model, const sheaf_objective *objective,
                              GError **error) {
    sheaf_graph *graph = model->graph;
    sheaf_value loss = add_loss(model, &objective->heads);
    sheaf_update shared = {.step = sheaf_input(graph, SHEAF_INPUT_STEP, SHEAF_SCALAR(SHEAF_I64))};
    shared.examples = sheaf_input(graph, SHEAF_INPUT_EXAMPLES, SHEAF_SCALAR(SHEAF_I64));
    int count = graph->n_nodes;
    g_autofree sheaf_gradient *gradients = sheaf_graph_gradients(graph, loss, error);
    if (!gradients) return false;
    for (int i = 0; i < count; i++) {
        if (!sheaf_value_exists(gradients[i].values)) continue;
        bool table = sheaf_value_exists(gradients[i].ids);
        if (table) limit_table(graph->nodes[i], objective);
        add_update(graph, shared, i, gradients[i], table ? &objective->sparse : &objective->dense);
    }
    for (guint i = 0; i < model->averages->len; i++) {
        const sheaf_average *average = &g_array_index(model->averages, sheaf_average, i);
        add_update(graph, shared, average->variable.node,
                   (sheaf_gradient){average->total, SHEAF_NO_VALUE},
                   &(sheaf_optimizer){.type = SHEAF_MOVING_AVERAGE, .lr = average->momentum});
    }
    return sheaf_graph_settle(graph, error);
}
