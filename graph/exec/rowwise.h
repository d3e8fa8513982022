/* Which nodes can be run on a few examples at a time.
 *
 * A node is rowwise if the batch is the first axis of its outputs, and any stretch of their rows
 * follows from the same stretch of its inputs. A thread can take such a stretch, a *tile*, through
 * many nodes without waiting for another, and while the tile stays in its cache. */
#pragma once

#include "graph/ir/graph.h"

/* The rows that each example has, if the first axis is the only one that is not fixed; else 0. */
int64_t sheaf_rows_per_example(const sheaf_type *type);

/* Gives, for each node, whether it is rowwise. The caller frees it. */
bool *sheaf_graph_rowwise_nodes(const sheaf_graph *graph);

/* Whether a tile has only its own rows of that input of a rowwise node. */
bool sheaf_input_is_tiled(const sheaf_graph *graph, const sheaf_node *node, int input);

/* Whether node `index` needs only the shapes of the source of that edge, and at most the same tile
 * of its values. So it can be prepared before that source has run. */
bool sheaf_edge_is_early(const sheaf_graph *graph, const bool *rowwise, int index, int edge);
