/* The Pace pass. */
#include "graph/ir/walk.h"
#include "graph/passes/passes.h"
#include "graph/passes/transfer.h"

static int add_signal(sheaf_graph *graph, sheaf_label from, sheaf_label to) {
    sheaf_graph_scope(graph, "pace", from);
    return sheaf_transfer_add_bundle(graph, SHEAF_NO_INPUTS, from, (sheaf_link){.peer = to},
                                     MIN(from.rank, to.rank) == SHEAF_EVERY_WORKER);
}

static bool from_driver(const sheaf_node *node, sheaf_label driver) {
    return sheaf_node_is(node, SHEAF_OP_RECV) && !node->link.delayed &&
           sheaf_label_equal(node->link.peer, driver);
}

/* A process learns that a step has begun from the driver's first bundle. A Send that needs none of
 * its bundles waits for that all the same, and Fuse must see it, or it could hold the bundle back
 * for a value that depends on this Send. `signals` has each process's added Recv, or 0. */
static void follow_the_start(sheaf_graph *graph, sheaf_layout layout, int *signals) {
    sheaf_label driver = sheaf_layout_driver(layout);
    int count = graph->n_nodes;
    g_autofree bool *started = g_new0(bool, (size_t)count + 1);
    for (int i = 0; i < count; i++) {
        sheaf_node *node = graph->nodes[i];
        started[i] = from_driver(node, driver) || sheaf_label_equal(node->label, driver);
        for (int e = 0; e < node->n_edges; e++)
            started[i] |= node->edges[e].output != SHEAF_EDGE_WIRE && started[node->edges[e].node];
        if (started[i] || !sheaf_node_is(node, SHEAF_OP_SEND) || node->link.delayed) continue;
        int *signal = &signals[sheaf_layout_index(layout, node->label)];
        if (!*signal) *signal = add_signal(graph, driver, node->label);
        sheaf_node_follow(node, *signal, SHEAF_EDGE_AFTER);
    }
}

bool sheaf_pass_pace(sheaf_graph *graph, sheaf_layout layout, GError **error) {
    sheaf_label driver = sheaf_layout_driver(layout);
    int processes = sheaf_layout_size(layout);
    g_autofree int *signals = g_new0(int, (size_t)processes);
    g_autofree bool *hears = g_new0(bool, (size_t)processes);
    g_autofree bool *answers = g_new0(bool, (size_t)processes);
    int count = graph->n_nodes;
    follow_the_start(graph, layout, signals);
    for (int i = 0; i < graph->n_nodes; i++) {
        const sheaf_node *node = graph->nodes[i];
        if (!sheaf_label_equal(node->link.peer, driver)) continue;
        int process = sheaf_layout_index(layout, node->label);
        hears[process] |= from_driver(node, driver);
        answers[process] |= sheaf_node_is(node, SHEAF_OP_SEND);
    }
    for (int process = layout.placed ? 1 : layout.workers; process < processes; process++) {
        sheaf_label label = sheaf_layout_label(layout, process);
        if (!hears[process]) add_signal(graph, driver, label);
        if (!answers[process]) add_signal(graph, label, driver);
    }
    return graph->n_nodes == count || sheaf_graph_settle(graph, error);
}
