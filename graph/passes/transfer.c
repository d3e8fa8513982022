#include "graph/passes/transfer.h"

#include "graph/ops/ops.h"

int sheaf_transfer_add_bundle(sheaf_graph *graph, sheaf_values values, sheaf_owner from,
                              sheaf_link link, bool per_worker) {
    g_autofree sheaf_type *types = g_new(sheaf_type, (size_t)values.count + 1);
    for (int i = 0; i < values.count; i++) types[i] = sheaf_graph_type(graph, values.values[i]);
    link.key = graph->next_key++;
    graph->owner = from;
    int send = sheaf_graph_declare(graph, &sheaf_op_send, values, NULL, NULL, 0).node;
    graph->owner = link.peer;
    int recv =
        sheaf_graph_declare(graph, &sheaf_op_recv, SHEAF_NO_INPUTS, NULL, types, values.count).node;
    graph->nodes[send]->link = graph->nodes[recv]->link = link;
    graph->nodes[recv]->link.peer = from;
    graph->nodes[send]->per_worker = graph->nodes[recv]->per_worker = per_worker;
    if (link.delayed)
        graph->nodes[send]->phase = SHEAF_AHEAD;
    else
        sheaf_node_follow(graph->nodes[recv], send, SHEAF_EDGE_WIRE);
    return recv;
}

GHashTable *sheaf_transfers_new(void) {
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static int add_for_edge(sheaf_graph *graph, sheaf_value edge, sheaf_owner to, bool delayed) {
    const sheaf_node *source = graph->nodes[edge.node];
    bool payload = edge.output >= 0;
    sheaf_graph_scope(graph, source->name, source->owner);
    int recv = sheaf_transfer_add_bundle(graph, (sheaf_values){&edge, payload}, source->owner,
                                         (sheaf_link){.peer = to, .delayed = delayed},
                                         source->per_worker || sheaf_owner_is_replicated(to));
    graph->nodes[recv - 1]->micro_batch = source->micro_batch;
    if (!payload) sheaf_node_follow(graph->nodes[recv - 1], edge.node, SHEAF_EDGE_AFTER);
    return recv;
}

void sheaf_transfer_reroute(sheaf_graph *graph, GHashTable *transfers, sheaf_node *node, int e,
                            bool delayed) {
    sheaf_value edge = node->edges[e];
    g_autofree char *key =
        g_strdup_printf("%d %d %s", edge.node, edge.output, sheaf_owner_name(node->owner).text);
    /* A Recv follows its Send, so its index is never 0. */
    int recv = GPOINTER_TO_INT(g_hash_table_lookup(transfers, key));
    if (!recv) {
        recv = add_for_edge(graph, edge, node->owner, delayed);
        g_hash_table_insert(transfers, g_steal_pointer(&key), GINT_TO_POINTER(recv));
    }
    node->edges[e] = (sheaf_value){recv, MIN(edge.output, 0)};
}
