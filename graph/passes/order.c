/* The Order pass. Wires are edges of the shared graph, so parts can deadlock only if that graph
 * has a cycle, which sorting finds. */
#include <string.h>

#include "graph/ir/walk.h"
#include "graph/passes/passes.h"
#include "graph/passes/transfer.h"

static bool ends_match(const sheaf_node *send, const sheaf_node *recv) {
    return send->n_in == recv->n_out && send->link.delayed == recv->link.delayed &&
           sheaf_owner_equal(send->link.peer, recv->owner) &&
           sheaf_owner_equal(recv->link.peer, send->owner);
}

static bool check_pairs(const sheaf_graph *graph, GError **error) {
    g_autofree int *sends = sheaf_graph_sends_by_key(graph);
    for (int i = 0; i < graph->n_nodes; i++) {
        const sheaf_node *recv = graph->nodes[i];
        if (!sheaf_node_is(recv, SHEAF_OP_RECV)) continue;
        int send = sends[recv->link.key];
        if (send < 0 || !ends_match(graph->nodes[send], recv))
            return sheaf_refuse(error, "nothing sends to \"%s\"", recv->name);
        sends[recv->link.key] = -1;
    }
    for (int key = 0; key < graph->next_key; key++)
        if (sends[key] >= 0)
            return sheaf_refuse(error, "nothing receives \"%s\"", graph->nodes[sends[key]]->name);
    return true;
}

static bool check_stages(const sheaf_graph *graph, GError **error) {
    for (int i = 0; i < graph->n_nodes; i++) {
        const sheaf_node *node = graph->nodes[i];
        if (sheaf_transfer_joins_workers(node) && ABS(node->owner.rank - node->link.peer.rank) > 1)
            return sheaf_refuse(error, "\"%s\" passes over a stage", node->name);
    }
    return true;
}

/* Walks back from the Recv. A Send of its own process is followed unless a later one covers it. */
static void follow_own_sends(const sheaf_graph *graph, int recv, guint8 *state) {
    enum { UNREACHED, OPEN, COVERED };
    sheaf_node *self = graph->nodes[recv];
    memset(state, UNREACHED, (size_t)recv);
    state[recv] = OPEN;
    for (int i = recv; i >= 0; i--) {
        if (state[i] == UNREACHED) continue;
        const sheaf_node *node = graph->nodes[i];
        if (state[i] == OPEN && sheaf_node_is(node, SHEAF_OP_SEND) &&
            sheaf_owner_equal(node->owner, self->owner)) {
            sheaf_node_follow(self, i, SHEAF_EDGE_AFTER);
            state[i] = COVERED;
        }
        for (int e = 0; e < node->n_edges; e++)
            state[node->edges[e].node] = MAX(state[node->edges[e].node], state[i]);
    }
}

static bool sends_to_peer(const sheaf_node *node) {
    return sheaf_node_is(node, SHEAF_OP_SEND) && !sheaf_owner_equal(node->owner, node->link.peer);
}

bool sheaf_pass_order(sheaf_graph *graph, sheaf_layout layout, GError **error) {
    if (!check_pairs(graph, error) || (layout.stages > 1 && !check_stages(graph, error)) ||
        !sheaf_graph_sort(graph, NULL, error))
        return false;
    size_t n = (size_t)graph->n_nodes + 1;
    g_autofree guint8 *state = g_new0(guint8, n);
    g_autofree bool *awaited = g_new0(bool, n);
    for (int i = 0; i < graph->n_nodes; i++) {
        if (sheaf_node_is(graph->nodes[i], SHEAF_OP_RECV)) follow_own_sends(graph, i, state);
        awaited[i] = sends_to_peer(graph->nodes[i]);
    }
    sheaf_graph_mark_ancestors(graph, awaited);
    g_autofree int *priority = g_new0(int, n);
    for (int i = 0; i < graph->n_nodes; i++)
        priority[i] = sends_to_peer(graph->nodes[i]) ? 0 : awaited[i] ? 1 : 2;
    return sheaf_graph_sort(graph, priority, error);
}
