/* The pass that moves tables' lookups and updates onto the workers. */
#pragma once

#include "graph/ir/graph.h"

/* Gives each worker a cache of `rows` rows for each table that trains.
 * Needs:   a differentiated graph without owners, and servers.
 * Gives:   lookups and updates work on the cache. After its update, a swap sends the servers the
 *          rows that it gives up and the ids that the next batch lacks. They write the one, fetch
 *          the other, and the next step fills the cache from that. A table whose ids depend on
 *          weights is left as it is. */
bool sheaf_pass_cache(sheaf_graph *graph, sheaf_layout layout, int64_t rows, int64_t staleness,
                      GError **error);
