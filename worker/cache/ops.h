/* The ops that move rows between a cache and the servers. Rows are whole, of "floats" floats, and
 * the first "added" of those that go back are changes; see sheaf_swap_options. */
#pragma once

#include "graph/ir/graph.h"

enum { SHEAF_SWAP_WANTED, SHEAF_SWAP_KEYS, SHEAF_SWAP_ROWS, SHEAF_SWAP_OUTPUTS };

/* (cache, i64 ids, bool flush); staleness. Gives those three outputs for each server. */
extern const sheaf_op sheaf_op_cache_swap;
extern const sheaf_op sheaf_op_cache_fill; /* (cache, rows from each server...) */

/* On a server. */
extern const sheaf_op sheaf_op_write_rows; /* (table, each worker's keys..., their rows...) */
extern const sheaf_op sheaf_op_fetch_rows; /* (table, i64 ids) */
