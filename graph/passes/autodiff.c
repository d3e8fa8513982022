#include "graph/passes/autodiff.h"

#include "graph/ops/build.h"

/* The terms of one value's gradient: one from each reader. */
typedef struct {
    GArray *values, *ids;
} terms;

typedef struct {
    sheaf_graph *graph;
    int *first;  /* by node: where its outputs start in `terms` */
    bool *moved; /* by node: whether a variable influences it */
    terms *terms;
} tape;

static void add_term(const tape *t, sheaf_value of, sheaf_gradient term) {
    terms *list = &t->terms[t->first[of.node] + of.output];
    if (!list->values) {
        list->values = g_array_new(false, false, sizeof(sheaf_value));
        list->ids = g_array_new(false, false, sizeof(sheaf_value));
    }
    g_array_append_val(list->values, term.values);
    if (sheaf_value_exists(term.ids)) g_array_append_val(list->ids, term.ids);
}

static sheaf_gradient take_total(const tape *t, sheaf_value of) {
    terms *list = &t->terms[t->first[of.node] + of.output];
    if (!list->values) return (sheaf_gradient){SHEAF_NO_VALUE, SHEAF_NO_VALUE};
    g_autoptr(GArray) values = g_steal_pointer(&list->values);
    g_autoptr(GArray) ids = g_steal_pointer(&list->ids);
    if (!ids->len)
        return (sheaf_gradient){sheaf_sum(t->graph, sheaf_values_of(values)), SHEAF_NO_VALUE};
    sheaf_value all_ids = sheaf_concat(t->graph, sheaf_values_of(ids), 0);
    sheaf_value all_rows = sheaf_concat(t->graph, sheaf_values_of(values), 0);
    return ids->len == 1 ? (sheaf_gradient){all_rows, all_ids}
                         : sheaf_merge(t->graph, all_ids, all_rows);
}

static bool differentiable(const tape *t, sheaf_value value) {
    sheaf_dtype dtype = sheaf_graph_type(t->graph, value).dtype;
    return t->moved[value.node] && (dtype == SHEAF_F32 || dtype == SHEAF_TABLE);
}

static void propagate(const tape *t, int index) {
    const sheaf_node *node = t->graph->nodes[index];
    g_autofree sheaf_value *dy = g_new(sheaf_value, (size_t)node->n_out + 1);
    bool reached = false;
    for (int o = 0; o < node->n_out; o++) {
        dy[o] = take_total(t, (sheaf_value){index, o}).values;
        reached |= sheaf_value_exists(dy[o]);
    }
    if (!reached || !t->moved[index] || t->graph->error) return;
    if (!node->op->grad) {
        g_set_error(&t->graph->error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                    "node \"%s\": %s has no gradient", node->name, node->op->name);
        return;
    }
    g_autofree sheaf_value *dx = g_new(sheaf_value, (size_t)node->n_in + 1);
    g_autofree bool *wanted = g_new(bool, (size_t)node->n_in + 1);
    for (int i = 0; i < node->n_in; i++) {
        dx[i] = SHEAF_NO_VALUE;
        wanted[i] = differentiable(t, node->edges[i]);
    }
    sheaf_grad g = {.graph = t->graph,
                    .op = node->op,
                    .attrs = node->attrs,
                    .n_in = node->n_in,
                    .n_out = node->n_out,
                    .x = node->edges,
                    .y = {index, 0},
                    .dy = dy,
                    .wanted = wanted,
                    .dx = dx,
                    .ids = SHEAF_NO_VALUE};
    node->op->grad(&g);
    for (int i = 0; i < node->n_in; i++)
        if (wanted[i] && sheaf_value_exists(dx[i]))
            add_term(t, node->edges[i], (sheaf_gradient){dx[i], g.ids});
}

sheaf_gradient *sheaf_graph_gradients(sheaf_graph *graph, sheaf_value loss, GError **error) {
    if (!sheaf_graph_check(graph, error)) return NULL;
    int count = graph->n_nodes;
    g_autofree int *first = g_new0(int, (size_t)count + 1);
    g_autofree bool *moved = g_new0(bool, (size_t)count + 1);
    tape t = {.graph = graph, .first = first, .moved = moved};
    for (int i = 0; i < count; i++) {
        const sheaf_node *node = graph->nodes[i];
        first[i + 1] = first[i] + node->n_out;
        moved[i] = sheaf_node_is(node, SHEAF_OP_VARIABLE) && !sheaf_attr_int(node->attrs, "frozen");
        for (int e = sheaf_node_is(node, SHEAF_OP_MEASURES); e < node->n_in; e++)
            moved[i] |= differentiable(&t, node->edges[e]);
    }
    g_autofree terms *lists = t.terms = g_new0(terms, (size_t)first[count] + 1);
    sheaf_value one = sheaf_constant(graph, SHEAF_SCALAR(SHEAF_F32), &(float){1});
    if (sheaf_value_exists(one)) add_term(&t, loss, (sheaf_gradient){one, SHEAF_NO_VALUE});

    g_autofree sheaf_gradient *gradients = g_new(sheaf_gradient, (size_t)count + 1);
    for (int i = count - 1; i >= 0; i--) {
        const sheaf_node *node = graph->nodes[i];
        bool variable = sheaf_node_is(node, SHEAF_OP_VARIABLE);
        g_autofree char *scope = g_strconcat(node->name, "/grad", NULL);
        /* A variable's terms are added up before they go to its server. */
        bool served = variable && node->owner.role == SHEAF_SERVER;
        sheaf_graph_scope(graph, scope, served ? (sheaf_owner){0} : node->owner);
        gradients[i] = (sheaf_gradient){SHEAF_NO_VALUE, SHEAF_NO_VALUE};
        if (variable)
            gradients[i] = take_total(&t, (sheaf_value){i, 0});
        else
            propagate(&t, i);
    }
    sheaf_graph_scope(graph, "", (sheaf_owner){0});
    return sheaf_graph_check(graph, error) ? g_steal_pointer(&gradients) : NULL;
}
