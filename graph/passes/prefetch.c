/* The Prefetch pass: software pipelining of the step. */
#include "graph/ir/walk.h"
#include "graph/passes/passes.h"
#include "graph/passes/transfer.h"

static void mark_from_inputs(const sheaf_graph *graph, bool *from_inputs) {
    for (int i = 0; i < graph->n_nodes; i++) {
        const sheaf_node *node = graph->nodes[i];
        from_inputs[i] =
            sheaf_node_is(node, SHEAF_OP_INPUT | SHEAF_OP_PURE | SHEAF_OP_SEND | SHEAF_OP_RECV);
        for (int e = 0; e < node->n_edges; e++) from_inputs[i] &= from_inputs[node->edges[e].node];
    }
}

static void advance_lookups(sheaf_graph *graph, const bool *from_inputs) {
    g_autofree bool *ahead = g_new0(bool, (size_t)graph->n_nodes + 1);
    for (int i = 0; i < graph->n_nodes; i++) {
        ahead[i] |= graph->nodes[i]->phase == SHEAF_AHEAD;
        if (!sheaf_node_is(graph->nodes[i], SHEAF_OP_SEND) || !graph->nodes[i]->n_in) continue;
        int sent = graph->nodes[i]->edges[0].node;
        const sheaf_node *lookup = graph->nodes[sent];
        if (sheaf_node_is(lookup, SHEAF_OP_LOOKUP) && lookup->n_edges == lookup->n_in &&
            from_inputs[lookup->edges[1].node])
            ahead[sent] = true;
    }
    sheaf_graph_mark_ancestors(graph, ahead);
    for (int i = 0; i < graph->n_nodes; i++)
        if (ahead[i] && graph->nodes[i]->phase == SHEAF_NOW) graph->nodes[i]->phase = SHEAF_AHEAD;
}

/* Further work on prefetched ids, such as merging the workers' lists, need not wait either. */
static bool only_handles_ids(const sheaf_graph *graph, const sheaf_node *node) {
    if (!sheaf_node_is(node, SHEAF_OP_PURE) || node->types[0].dtype == SHEAF_F32) return false;
    for (int e = 0; e < node->n_edges; e++)
        if (graph->nodes[node->edges[e].node]->phase == SHEAF_NOW) return false;
    return true;
}

/* Whether the Send's value is at hand a step before its reader needs it. From a worker to a server
 * or across a cut, it goes with the step's other values all the same, which saves a message. */
static bool sends_early(const sheaf_graph *graph, sheaf_layout layout, const sheaf_node *send) {
    if (!sheaf_node_is(send, SHEAF_OP_SEND) || send->n_in != 1) return false;
    if (send->owner.role == SHEAF_WORKER &&
        (send->link.peer.role == SHEAF_SERVER || layout.stages > 1))
        return false;
    const sheaf_node *source = graph->nodes[send->edges[0].node];
    return source->phase == SHEAF_AHEAD || sheaf_node_is(source, SHEAF_OP_VARIABLE);
}

static void advance_followers(sheaf_graph *graph, sheaf_layout layout, const bool *from_inputs) {
    for (int i = 0; i < graph->n_nodes; i++) {
        sheaf_node *node = graph->nodes[i];
        if (node->phase != SHEAF_NOW) continue;
        if (from_inputs[i] && node->n_in && only_handles_ids(graph, node)) {
            node->phase = SHEAF_AHEAD;
        } else if (sends_early(graph, layout, node)) {
            node->phase = SHEAF_AHEAD;
            node->link.delayed = true;
        } else if (sheaf_node_is(node, SHEAF_OP_RECV) && !node->link.delayed &&
                   graph->nodes[node->edges[0].node]->link.delayed) {
            node->link.delayed = true;
            sheaf_node_drop_edges(node, SHEAF_EDGE_WIRE);
        }
    }
}

static void keep_for_next_step(sheaf_graph *graph) {
    g_autoptr(GHashTable) kept = sheaf_transfers_new();
    int count = graph->n_nodes;
    for (int i = 0; i < count; i++) {
        sheaf_node *node = graph->nodes[i];
        for (int e = 0; e < node->n_edges && node->phase == SHEAF_NOW; e++)
            if (graph->nodes[node->edges[e].node]->phase == SHEAF_AHEAD)
                sheaf_transfer_reroute(graph, kept, node, e, true);
    }
}

bool sheaf_pass_prefetch(sheaf_graph *graph, sheaf_layout layout, GError **error) {
    for (int i = 0; i < graph->n_nodes; i++)
        sheaf_node_drop_edges(graph->nodes[i], SHEAF_EDGE_GUARD);
    g_autofree bool *from_inputs = g_new0(bool, (size_t)graph->n_nodes + 1);
    mark_from_inputs(graph, from_inputs);
    advance_lookups(graph, from_inputs);
    advance_followers(graph, layout, from_inputs);
    keep_for_next_step(graph);
    return sheaf_graph_settle(graph, error);
}
