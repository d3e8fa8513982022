/* The Relax pass. */
#include "graph/ir/walk.h"
#include "graph/ops/build.h"
#include "graph/passes/modes.h"

/* Accumulate has put a First in front of the step and the examples, shared by a server's updates.
 */
static void feed_locally(sheaf_graph *graph, sheaf_value first, const char *name) {
    if (graph->nodes[first.node]->removed) return;
    sheaf_graph_scope(graph, "", graph->nodes[first.node]->owner);
    sheaf_value input = sheaf_graph_declare(graph, &sheaf_op_input, SHEAF_NO_INPUTS, NULL,
                                            graph->nodes[first.node]->types, 1);
    sheaf_graph_replace(graph, first.node, sheaf_graph_name(graph, input, name));
}

/* Following an input of this batch keeps the Relay from being moved ahead with the ids. */
static void send_ids_again(sheaf_graph *graph, sheaf_node *reader, int step) {
    for (int e = 0; e < reader->n_in; e++) {
        const sheaf_node *source = graph->nodes[reader->edges[e].node];
        if (source->owner.role != SHEAF_WORKER ||
            sheaf_graph_type(graph, reader->edges[e]).dtype == SHEAF_F32)
            continue;
        sheaf_graph_scope(graph, source->name, source->owner);
        reader->edges[e] = SHEAF_APPLY(graph, sheaf_op_relay, reader->edges[e]);
        sheaf_node_follow(graph->nodes[reader->edges[e].node], step, SHEAF_EDGE_AFTER);
    }
}

bool sheaf_pass_relax(sheaf_graph *graph, GError **error) {
    int count = graph->n_nodes;
    int step = sheaf_input(graph, SHEAF_INPUT_STEP, SHEAF_SCALAR(SHEAF_I64)).node;
    for (int i = 0; i < count; i++) {
        if (!sheaf_node_is(graph->nodes[i], SHEAF_OP_UPDATE)) continue;
        sheaf_update update = sheaf_update_read(graph, i);
        feed_locally(graph, update.step, SHEAF_INPUT_STEP);
        feed_locally(graph, update.examples, SHEAF_INPUT_EXAMPLES);
    }
    for (int i = 0; i < count; i++) {
        sheaf_node *node = graph->nodes[i];
        if (node->owner.role == SHEAF_SERVER && !node->per_worker && !node->removed)
            send_ids_again(graph, node, step);
    }
    return sheaf_graph_settle(graph, error);
}
