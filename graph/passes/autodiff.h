/* Reverse-mode differentiation. */
#pragma once

#include "graph/ir/update.h"

/* Adds the nodes that compute the gradient of the scalar `loss`.
 * Needs:   nodes in dependency order.
 * Gives:   an array, which the caller frees, with an entry for each node that the graph had. A
 *          variable that the loss depends on has its gradient there, sparse for a table; other
 *          entries are absent. A gradient node has its forward node's owner.
 * Refuses: a node on the way from a variable to the loss whose op has no gradient rule. */
sheaf_gradient *sheaf_graph_gradients(sheaf_graph *graph, sheaf_value loss, GError **error);
