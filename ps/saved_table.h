/* A table as a checkpoint has it, which is read where it lies in the mapped shards of a base and
 * its deltas. Nothing changes it, so threads may share it. */
#pragma once

#include "ps/shard.h"

typedef struct sheaf_saved_table sheaf_saved_table;

/* `shards` are a checkpoint's, the oldest first, and must be verified. It keeps references to them.
 */
sheaf_saved_table *sheaf_saved_table_new(const GPtrArray *shards, const char *name);
void sheaf_saved_table_free(sheaf_saved_table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_saved_table, sheaf_saved_table_free)

bool sheaf_saved_table_is_bf16(const sheaf_saved_table *table);

/* Points `rows` at each key's row, or sets NULL where it has none. */
void sheaf_saved_table_find(const sheaf_saved_table *table, const uint64_t *keys, size_t count,
                            const void **rows);

typedef struct {
    size_t shard, row;
} sheaf_saved_cursor;

/* Visits the rows in no particular order, starting from a zeroed cursor, until it gives NULL. */
const void *sheaf_saved_table_next(const sheaf_saved_table *table, sheaf_saved_cursor *cursor,
                                   uint64_t *key);

/* No delta lists an evicted key. A key is gone once it has been idle for too long: `idle` steps
 * when it was saved, and the `age` of its shard since. */
static inline bool sheaf_saved_key_is_evicted(const sheaf_shard_table *table, uint32_t idle,
                                              int64_t age) {
    return table->evict_after && age >= (int64_t)table->evict_after - idle;
}
