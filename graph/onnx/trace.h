/* Follows the columns of a model's inputs through the nodes that only rearrange them, to where they
 * are used. The nodes of a graph must be in dependency order. */
#pragma once

#include "graph/ir/graph.h"

/* Gives, for each of the `columns` of SHEAF_INPUT_NUMERICS, whether `output` uses it as an id, as
 * in `embedding(x[:, 0].long())`. The caller frees it. Takes the graph.
 *
 * Those are the columns that it casts to integers and then uses. On the way to the cast they may be
 * shifted by a fixed offset, clamped, masked or taken modulo a fixed number. A column that is
 * scaled or rounded first is an amount. */
bool *sheaf_float_id_columns(sheaf_graph *taken, sheaf_value output, int columns);

/* Gives, for each node, whether its values follow from the numerics; with `ids_aside`, in some way
 * other than through such ids. The caller frees it. */
bool *sheaf_nodes_from_numerics(const sheaf_graph *graph, bool ids_aside);

/* A node that does more than rearrange the columns that one of its inputs has. */
typedef struct {
    int node, input;
    GArray *columns; /* of int64_t, with repeats */
} sheaf_column_use;

/* Gives each sheaf_column_use of SHEAF_INPUT_IDS on the way to `output`, or NULL if the nodes
 * before those cannot be run. Takes the graph. */
GArray *sheaf_integer_uses(sheaf_graph *taken, sheaf_value output, GError **error);
