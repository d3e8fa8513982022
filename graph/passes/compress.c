/* The Compress pass. */
#include "graph/ir/walk.h"
#include "graph/ops/ops.h"
#include "graph/passes/modes.h"

/* Marks the nodes whose floats something reads other than to add them up for an update. */
static void mark_computed_on(const sheaf_graph *graph, bool *computed_on) {
    for (int i = graph->n_nodes - 1; i >= 0; i--) {
        const sheaf_node *node = graph->nodes[i];
        bool adds_up = sheaf_node_is(node, SHEAF_OP_FAN_IN) || node->op == &sheaf_op_mean;
        if (sheaf_node_is(node, SHEAF_OP_UPDATE) || (adds_up && !computed_on[i])) continue;
        for (int e = 0; e < node->n_in; e++) computed_on[node->edges[e].node] = true;
    }
}

static sheaf_value convert(sheaf_graph *graph, const sheaf_op *op, sheaf_value value,
                           const sheaf_node *end) {
    sheaf_type type = sheaf_graph_type(graph, value);
    type.dtype = (sheaf_dtype)op->variant;
    sheaf_graph_scope(graph, end->name, end->owner);
    sheaf_value made = sheaf_graph_declare(graph, op, SHEAF_IN(value), NULL, &type, 1);
    sheaf_node *node = graph->nodes[made.node];
    node->phase = end->phase;
    node->per_worker = graph->nodes[value.node]->per_worker;
    return made;
}

bool sheaf_pass_compress(sheaf_graph *graph, GError **error) {
    int count = graph->n_nodes;
    g_autofree bool *computed_on = g_new0(bool, (size_t)count + 1);
    g_autofree int *sends = sheaf_graph_sends_by_key(graph);
    g_autofree int *unpacked = g_new0(int, (size_t)count + 1);
    mark_computed_on(graph, computed_on);
    for (int i = 0; i < count; i++) {
        sheaf_node *node = graph->nodes[i];
        for (int e = 0; e < node->n_in; e++)
            if (node->edges[e].node < count && unpacked[node->edges[e].node])
                node->edges[e].node = unpacked[node->edges[e].node];
        if (!sheaf_node_is(node, SHEAF_OP_RECV) || !node->n_out ||
            node->types[0].dtype != SHEAF_F32 || sheaf_owner_equal(node->owner, node->link.peer))
            continue;
        sheaf_node *send = graph->nodes[sends[node->link.key]];
        if (computed_on[i] &&
            !sheaf_node_is(graph->nodes[send->edges[0].node], SHEAF_OP_VARIABLE | SHEAF_OP_LOOKUP))
            continue;
        send->edges[0] = convert(graph, &sheaf_op_pack, send->edges[0], send);
        node->types[0].dtype = SHEAF_BF16;
        unpacked[i] = convert(graph, &sheaf_op_unpack, (sheaf_value){i, 0}, node).node;
    }
    return sheaf_graph_settle(graph, error);
}
