/* The Relay pass. */
#include "graph/ir/walk.h"
#include "graph/ops/ops.h"
#include "graph/passes/modes.h"

static sheaf_value relay_in(sheaf_graph *graph, GHashTable *relays, sheaf_value value,
                            sheaf_owner owner) {
    g_autofree char *key = g_strdup_printf("%d %d %d", value.node, value.output, owner.rank);
    int known = GPOINTER_TO_INT(g_hash_table_lookup(relays, key));
    if (known) return (sheaf_value){known, 0};
    const sheaf_node *source = graph->nodes[value.node];
    graph->owner = owner;
    sheaf_value relay = sheaf_graph_declare(graph, &sheaf_op_relay, SHEAF_IN(value), NULL,
                                            &source->types[value.output], 1);
    graph->nodes[relay.node]->micro_batch = source->micro_batch;
    g_hash_table_insert(relays, g_steal_pointer(&key), GINT_TO_POINTER(relay.node));
    return relay;
}

bool sheaf_pass_relay(sheaf_graph *graph, sheaf_layout layout, GError **error) {
    g_autoptr(GHashTable) relays = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (int i = 0, count = graph->n_nodes; i < count; i++) {
        sheaf_node *node = graph->nodes[i];
        for (int e = 0; e < node->n_in && node->owner.role == SHEAF_WORKER; e++) {
            const sheaf_node *source = graph->nodes[node->edges[e].node];
            if (source->owner.role != SHEAF_WORKER || sheaf_node_is(source, SHEAF_OP_CONSTANT))
                continue;
            int to = sheaf_owner_stage(node->owner);
            sheaf_graph_scope(graph, source->name, source->owner);
            for (int at = sheaf_owner_stage(source->owner); ABS(to - at) > 1;) {
                at += at < to ? 1 : -1;
                node->edges[e] =
                    relay_in(graph, relays, node->edges[e], sheaf_layout_stage(layout, at));
            }
        }
    }
    return sheaf_graph_settle(graph, error);
}
