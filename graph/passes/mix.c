/* The Mix pass. */
#include "graph/ops/ops.h"
#include "graph/passes/modes.h"

/* One server takes them all, so that those of one depth travel in one message. */
void sheaf_pass_mix(sheaf_graph *graph, bool batch_norm_too) {
    for (int i = 0; i < graph->n_nodes; i++) {
        sheaf_node *node = graph->nodes[i];
        if (sheaf_node_is(node, SHEAF_OP_MIXES) &&
            (batch_norm_too || !sheaf_attr_int(node->attrs, SHEAF_ATTR_FOR_BATCH_NORM)))
            node->owner = (sheaf_owner){.role = SHEAF_SERVER, .rank = 0};
    }
}
