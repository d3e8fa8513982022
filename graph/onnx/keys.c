#include "graph/onnx/keys.h"

#include "graph/ir/walk.h"
#include "graph/onnx/trace.h"
#include "graph/ops/build.h"

/* Columns and parameters that share their ids, as sets that are merged. The parameters come first,
 * so that a set that has any is led by its first. */
typedef struct {
    sheaf_onnx_model *onnx;
    const sheaf_graph *graph;
    guint parameters;
    guint *leaders;
    bool *takes_numbers; /* by parameter: plain integers index it */
} follower;

static guint leader_of(const follower *f, guint item) {
    while (f->leaders[item] != item) item = f->leaders[item] = f->leaders[f->leaders[item]];
    return item;
}

static void merge(const follower *f, guint a, guint b) {
    a = leader_of(f, a);
    b = leader_of(f, b);
    f->leaders[MAX(a, b)] = MIN(a, b);
}

static sheaf_initializer *parameter_at(const follower *f, guint index) {
    return &g_array_index(f->onnx->initializers, sheaf_initializer, index);
}

static bool is_zero(const sheaf_graph *graph, sheaf_value value) {
    const sheaf_node *node = graph->nodes[value.node];
    if (node->op == &sheaf_op_expand) return is_zero(graph, node->edges[0]);
    sheaf_tensor constant = sheaf_graph_constant(graph, value);
    for (size_t i = 0; constant.data && i < constant.count; i++)
        if (sheaf_tensor_real(&constant, i) != 0) return false;
    return constant.data != NULL;
}

static bool compares_with_zero(const sheaf_graph *graph, const sheaf_node *node, int input) {
    static const sheaf_op *const comparisons[] = {&sheaf_op_equal, &sheaf_op_less,
                                                  &sheaf_op_less_or_equal, &sheaf_op_greater,
                                                  &sheaf_op_greater_or_equal};
    if (node->op == &sheaf_op_cast) return node->types[0].dtype == SHEAF_BOOL;
    for (size_t i = 0; i < G_N_ELEMENTS(comparisons); i++)
        if (node->op == comparisons[i]) return is_zero(graph, node->edges[1 - input]);
    return false;
}

/* The parameter whose rows the node's ids pick, or `f->parameters` if it is no such node. */
static guint parameter_indexed(const follower *f, const sheaf_node *node) {
    const char *name = node->op == &sheaf_op_row_ids ? sheaf_attr_data(node->attrs, "table") : NULL;
    guint index = name ? 0 : f->parameters;
    while (index < f->parameters && g_strcmp0(parameter_at(f, index)->proto->name, name)) index++;
    return index;
}

static bool follow_use(const follower *f, const sheaf_column_use *use, GError **error) {
    const sheaf_node *node = f->graph->nodes[use->node];
    guint parameter = parameter_indexed(f, node);
    bool looks_up = parameter < f->parameters;
    for (guint i = 0; i < use->columns->len; i++) {
        int64_t number = g_array_index(use->columns, int64_t, i);
        sheaf_integer_column *column =
            &g_array_index(f->onnx->integers, sheaf_integer_column, number);
        if (!column->holds_keys && looks_up) f->takes_numbers[parameter] = true;
        if (!column->holds_keys) continue;
        if (!looks_up && !compares_with_zero(f->graph, node, use->input))
            return sheaf_refuse(error,
                                "node \"%s\" computes with the ids of feature \"%s\", but those "
                                "are 64-bit hashes, which can only index an embedding or be "
                                "compared with 0; feed it a column of whole numbers instead",
                                node->name, column->name);
        if (!looks_up) continue;
        column->parameter = column->parameter ?: parameter_at(f, parameter)->proto->name;
        parameter_at(f, parameter)->key_table = column->name;
        merge(f, parameter, f->parameters + (guint)number);
    }
    return true;
}

/* A lookup by ids that the model has computed is no use of a column, so those are found apart. */
static void note_other_lookups(const follower *f, const GArray *uses, sheaf_value output) {
    g_autofree bool *unexplained = g_new0(bool, (size_t)f->graph->n_nodes + 1);
    unexplained[output.node] = true;
    sheaf_graph_mark_ancestors(f->graph, unexplained);
    for (guint i = 0; i < uses->len; i++)
        unexplained[g_array_index(uses, sheaf_column_use, i).node] = false;
    for (int i = 0; i < f->graph->n_nodes; i++)
        if (unexplained[i]) f->takes_numbers[parameter_indexed(f, f->graph->nodes[i])] = true;
}

static bool check_can_grow(const follower *f, guint index, GError **error) {
    const sheaf_initializer *parameter = parameter_at(f, index);
    const char *obstacle =
        !sheaf_initializer_trains(parameter) ? "it is frozen, and would never get a row"
        : !parameter->table ? "the model also reads it other than by looking rows up"
        : f->takes_numbers[index]
            ? "the model also indexes it with whole numbers, which are no keys"
            : NULL;
    return !obstacle || sheaf_refuse(error, "feature \"%s\" makes \"%s\" a growing table, but %s",
                                     parameter->key_table, parameter->proto->name, obstacle);
}

bool sheaf_keys_follow(sheaf_onnx_model *onnx, const sheaf_graph *surveyed, sheaf_graph *taken,
                       sheaf_value output, GError **error) {
    g_autoptr(GArray) uses = sheaf_integer_uses(taken, output, error);
    if (!uses) return false;
    guint parameters = onnx->initializers->len;
    sheaf_integer_column *columns = (void *)onnx->integers->data;
    g_autofree guint *leaders = g_new(guint, parameters + onnx->integers->len);
    g_autofree bool *takes_numbers = g_new0(bool, parameters + 1);
    follower f = {.onnx = onnx,
                  .graph = surveyed,
                  .parameters = parameters,
                  .leaders = leaders,
                  .takes_numbers = takes_numbers};
    for (guint i = 0; i < parameters + onnx->integers->len; i++) leaders[i] = i;
    for (guint i = 1; i < onnx->integers->len; i++) /* a list has a column for each of its places */
        if (columns[i].name == columns[i - 1].name) merge(&f, parameters + i, parameters + i - 1);
    for (guint i = 0; i < uses->len; i++)
        if (!follow_use(&f, &g_array_index(uses, sheaf_column_use, i), error)) return false;
    note_other_lookups(&f, uses, output);
    for (guint i = 0; i < parameters; i++) {
        if (!parameter_at(&f, i)->key_table) continue;
        if (!check_can_grow(&f, i, error)) return false;
        parameter_at(&f, i)->key_table = parameter_at(&f, leader_of(&f, i))->proto->name;
    }
    for (guint i = 0; i < onnx->integers->len; i++) {
        guint leader = leader_of(&f, parameters + i);
        if (leader < parameters) columns[i].table = parameter_at(&f, leader)->proto->name;
    }
    return true;
}
