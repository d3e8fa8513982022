/* The Split pass. */
#include "graph/ir/walk.h"
#include "graph/passes/passes.h"
#include "graph/passes/transfer.h"

static bool may_cross(const sheaf_graph *graph, const sheaf_node *node, int e, GError **error) {
    const sheaf_node *source = graph->nodes[node->edges[e].node];
    if (e == 0 && sheaf_node_is(node, SHEAF_OP_LOOKUP | SHEAF_OP_UPDATE))
        return sheaf_refuse(error, "node \"%s\" must be in the same process as \"%s\"", node->name,
                            source->name);
    return true;
}

static sheaf_value local_constant(sheaf_graph *graph, GHashTable *copies, int constant,
                                  sheaf_owner owner) {
    const sheaf_node *node = graph->nodes[constant];
    g_autofree char *key = g_strdup_printf("%d %s", constant, sheaf_owner_name(owner).text);
    int copy = GPOINTER_TO_INT(g_hash_table_lookup(copies, key));
    if (copy) return (sheaf_value){copy, 0};
    sheaf_graph_scope(graph, node->name, owner);
    sheaf_value made = sheaf_graph_copy(graph, node, SHEAF_NO_INPUTS, sheaf_owner_name(owner).text);
    g_hash_table_insert(copies, g_steal_pointer(&key), GINT_TO_POINTER(made.node));
    return made;
}

bool sheaf_pass_split(sheaf_graph *graph, GError **error) {
    g_autoptr(GHashTable) transfers = sheaf_transfers_new();
    int count = graph->n_nodes;
    for (int i = 0; i < count; i++) {
        sheaf_node *node = graph->nodes[i];
        if (node->owner.role == SHEAF_NO_ROLE)
            return sheaf_refuse(error, "node \"%s\" has no label", node->name);
        /* A remote reader gets a copy, so the update need only wait for the Send. */
        sheaf_node_drop_edges(node, SHEAF_EDGE_GUARD);
        for (int e = 0; e < node->n_edges; e++) {
            const sheaf_node *source = graph->nodes[node->edges[e].node];
            if (sheaf_owner_equal(source->owner, node->owner)) continue;
            if (!may_cross(graph, node, e, error)) return false;
            if (e < node->n_in && sheaf_node_is(source, SHEAF_OP_CONSTANT))
                node->edges[e] = local_constant(graph, transfers, node->edges[e].node, node->owner);
            else
                sheaf_transfer_reroute(graph, transfers, node, e, false);
        }
    }
    return sheaf_graph_settle(graph, error);
}
