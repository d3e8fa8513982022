/* The Accumulate pass. Each generated node reads one per-worker value, which stands for all the
 * workers' copies of it; a server's part unfolds that into one input for each worker. */
#include "graph/ir/walk.h"
#include "graph/ops/build.h"
#include "optim/passes.h"

static bool per_worker(const sheaf_graph *graph, sheaf_value value) {
    return graph->nodes[value.node]->per_worker;
}

static void fan_out(sheaf_graph *graph) {
    for (int i = 0; i < graph->n_nodes; i++) {
        sheaf_node *node = graph->nodes[i];
        if (sheaf_node_is(node, SHEAF_OP_UPDATE | SHEAF_OP_WRITES | SHEAF_OP_MIXES)) continue;
        for (int e = 0; e < node->n_in; e++) node->per_worker |= per_worker(graph, node->edges[e]);
    }
}

static sheaf_value join(sheaf_graph *graph, const sheaf_op *op, sheaf_value value,
                        const char *name) {
    if (!per_worker(graph, value)) return value;
    return sheaf_graph_name(graph, sheaf_graph_add(graph, op, SHEAF_IN(value), NULL), name);
}

/* One server's updates share their First nodes. */
static sheaf_value take_first(sheaf_graph *graph, GHashTable *taken, sheaf_value value) {
    g_autofree char *name =
        g_strdup_printf("%s/first%d", graph->nodes[value.node]->name, graph->owner.rank);
    gpointer found = NULL;
    if (g_hash_table_lookup_extended(taken, name, NULL, &found))
        return (sheaf_value){GPOINTER_TO_INT(found), 0};
    sheaf_value first = join(graph, &sheaf_op_first, value, name);
    g_hash_table_insert(taken, g_steal_pointer(&name), GINT_TO_POINTER(first.node));
    return first;
}

static void fan_in(sheaf_graph *graph, GHashTable *taken, int index) {
    sheaf_update update = sheaf_update_read(graph, index);
    const sheaf_node *variable = graph->nodes[update.variable.node];
    sheaf_graph_scope(graph, "", variable->owner);
    update.step = take_first(graph, taken, update.step);
    update.examples = take_first(graph, taken, update.examples);
    sheaf_graph_scope(graph, variable->name, variable->owner);
    if (sheaf_value_exists(update.gradient.ids)) {
        sheaf_value ids = join(graph, &sheaf_op_concat, update.gradient.ids, "concat_ids");
        sheaf_value rows = join(graph, &sheaf_op_concat, update.gradient.values, "concat_rows");
        update.gradient = sheaf_merge(graph, ids, rows);
    } else {
        update.gradient.values = join(graph, &sheaf_op_sum, update.gradient.values, "sum");
    }
    sheaf_update_add(graph, &update);
    sheaf_graph_replace(graph, index, SHEAF_NO_VALUE);
}

bool sheaf_pass_accumulate(sheaf_graph *graph, GError **error) {
    fan_out(graph);
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    int count = graph->n_nodes;
    for (int i = 0; i < count; i++) {
        const sheaf_node *node = graph->nodes[i];
        if (!sheaf_node_is(node, SHEAF_OP_UPDATE) || !per_worker(graph, node->edges[1])) continue;
        if (sheaf_attr_int(graph->nodes[node->edges[0].node]->attrs, "capacity"))
            continue; /* a cache */
        if (node->owner.role != SHEAF_SERVER)
            return sheaf_refuse(error, "\"%s\" is shared by the workers, so it must be on a server",
                                graph->nodes[node->edges[0].node]->name);
        fan_in(graph, taken, i);
    }
    return sheaf_graph_settle(graph, error);
}
