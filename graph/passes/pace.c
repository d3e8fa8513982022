/* The Pace pass. */
#include "graph/ir/walk.h"
#include "graph/passes/passes.h"
#include "graph/passes/transfer.h"

static int add_signal(sheaf_graph *graph, sheaf_label from, sheaf_label to) {
    sheaf_graph_scope(graph, "pace", from);
    return sheaf_transfer_add_bundle(graph, SHEAF_NO_INPUTS, from, (sheaf_link){.peer = to},
                                     MIN(from.rank, to.rank) == SHEAF_EVERY_WORKER);
}

bool sheaf_pass_pace(sheaf_graph *graph, sheaf_layout layout, GError **error) {
    sheaf_label driver = sheaf_layout_driver(layout);
    int processes = sheaf_layout_size(layout);
    g_autofree bool *hears = g_new0(bool, (size_t)processes);
    g_autofree bool *answers = g_new0(bool, (size_t)processes);
    for (int i = 0; i < graph->n_nodes; i++) {
        const sheaf_node *node = graph->nodes[i];
        if (!sheaf_label_equal(node->link.peer, driver)) continue;
        int process = sheaf_layout_index(layout, node->label);
        hears[process] |= sheaf_node_is(node, SHEAF_OP_RECV) && !node->link.delayed;
        answers[process] |= sheaf_node_is(node, SHEAF_OP_SEND);
    }
    for (int process = layout.placed ? 1 : layout.workers; process < processes; process++) {
        sheaf_label label = sheaf_layout_label(layout, process);
        if (!hears[process]) add_signal(graph, driver, label);
        if (!answers[process]) add_signal(graph, label, driver);
    }
    return sheaf_graph_settle(graph, error);
}
