/* A worker's caches: for each table, the rows that it has used lately, with their optimizer state.
 * They are its sheaf_store, so lookups and updates run on them as on any table, once a swap and a
 * fill have brought in the batch's rows. A cache on a device has only its rows there. */
#pragma once

#include "graph/exec/device.h"
#include "graph/exec/store.h"

typedef struct {
    sheaf_store store;
    sheaf_store *dense; /* has the worker's dense variables, if it holds any */
    GPtrArray *caches;
    uint64_t hits, misses; /* among each batch's distinct ids */
} sheaf_caches;

sheaf_caches *sheaf_caches_new(sheaf_store *dense);
void sheaf_caches_free(sheaf_caches *caches);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_caches, sheaf_caches_free)

/* What one swap exchanges with one server. */
typedef struct {
    GArray *wanted;      /* keys */
    GArray *keys, *rows; /* written back */
    GArray *places;      /* of the wanted rows */
} sheaf_cache_trade;

typedef struct {
    int servers;
    /* Others change the table too. A row is then given up after `staleness` swaps, and its first
     * `added` floats go back as their change since it was fetched. Both are 0 for a lone worker. */
    uint32_t staleness;
    size_t added;
    bool flush; /* every changed row goes back */
} sheaf_swap_options;

/* Makes room for all of `keys`, which may repeat, and gives a trade for each server that lasts
 * until the next swap. Refuses more distinct keys than the cache holds. */
const sheaf_cache_trade *sheaf_cache_swap(sheaf_table *table, const uint64_t *keys, size_t count,
                                          sheaf_swap_options options, GError **error);
/* Takes the whole rows that the last swap wanted from one server. */
bool sheaf_cache_fill(sheaf_table *table, int server, const sheaf_tensor *rows, GError **error);

/* For kernels on the cache's device. Gives the rows of `keys`, whose numbers it writes to `places`.
 */
sheaf_device_rows sheaf_cache_find(sheaf_table *table, const uint64_t *keys, size_t count,
                                   bool will_change, uint32_t *places);
