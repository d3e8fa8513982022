/* Finds the ids that a model keeps in a float input, as in `embedding(x[:, 0].long())`.
 *
 * They are the columns that it casts to integers and then uses. On the way to the cast they may be
 * rearranged, shifted by a fixed offset, clamped, masked or taken modulo a fixed number. A column
 * that is scaled or rounded first is an amount. */
#pragma once

#include "graph/ir/graph.h"

/* Gives, for each node, whether its values follow from the numerics; with `ids_aside`, in some way
 * other than through such ids. The caller frees it. The nodes must be in dependency order. */
bool *sheaf_nodes_from_numerics(const sheaf_graph *graph, bool ids_aside);

/* Gives, for each of the `columns` of SHEAF_INPUT_NUMERICS, whether `output` uses it as an id. The
 * caller frees it. Takes the graph. */
bool *sheaf_float_id_columns(sheaf_graph *taken, sheaf_value output, int columns);
