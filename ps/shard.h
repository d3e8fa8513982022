/* One process's share of a checkpoint: a safetensors file, and an index of its partitions.
 * docs/checkpoints.md gives the format.
 *
 * An open shard is mapped, so it can still be read after its file is removed. Threads may share it.
 */
#pragma once

#include "base/storage.h"
#include "graph/exec/partitions.h"
#include "ps/precision.h"

enum {
    SHEAF_INDEX_FORMAT = 1,
    SHEAF_BF16_INDEX_FORMAT = 2, /* the same, of a shard whose rows are in bf16 */
    SHEAF_WAITING_COLUMNS = 3,   /* a key that awaits admission, its sightings, its idle steps */
};

typedef struct {
    uint64_t bytes, checksum; /* XXH3 of the whole file */
} sheaf_file_digest;

typedef struct {
    sheaf_file_digest tensors;
    sheaf_file_digest index; /* of 0 bytes for a shard from before there were indexes */
} sheaf_shard_digest;

/* A run of partitions in one of a shard's tables, which is read and checked as one. */
typedef struct {
    uint32_t first_partition, end_partition;
    size_t first_row, rows;
    size_t first_waiting, waiting;
    uint64_t checksum; /* XXH3 of its rows, keys, idle steps and waiting keys, in that order */
} sheaf_block;

typedef struct {
    char *name;
    size_t count, floats; /* of its rows, and in each */
    const uint64_t *keys;
    const char *rows;
    bool is_bf16;
    const uint32_t *idle; /* NULL unless the table evicts */
    size_t waiting_count;
    const uint64_t *waiting;
    uint32_t evict_after;
    /* Of sheaf_block. With an index, rows lie in the order of their keys' hashes. Without, they lie
     * in any order, and sheaf_shard_sort makes blocks that stand for places in `order`. */
    GArray *blocks;
    uint32_t *order;
} sheaf_shard_table;

/* A dense variable's elements from `offset` on, and then each slot of their optimizer state. */
typedef struct {
    char *name;
    size_t offset, length, slots;
    const float *values;
    uint64_t checksum;
} sheaf_shard_slice;

typedef struct {
    sheaf_storage *storage;
    char *path;
    int64_t step;
    sheaf_shard_digest digest;
    GBytes *file;
    GArray *tables, *slices;
    bool verified; /* all of the file matches its checksum, and not just the header */
    gsize sorted;
} sheaf_shard;

typedef struct {
    sheaf_storage *storage;
    const char *path, *index_path;
    int64_t step;
    sheaf_shard_digest digest;
    bool checks_lazily; /* leaves all but the header to the two checks below, if it has an index */
} sheaf_shard_source;

/* The error is SHEAF_ERROR_INPUT if a file is missing or damaged. */
sheaf_shard *sheaf_shard_open(const sheaf_shard_source *source, GError **error);
sheaf_shard *sheaf_shard_ref(sheaf_shard *shard);
void sheaf_shard_unref(sheaf_shard *shard);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_shard, sheaf_shard_unref)

/* NULL if it has no part of that table. */
const sheaf_shard_table *sheaf_shard_find_table(const sheaf_shard *shard, const char *name);

bool sheaf_shard_check_block(const sheaf_shard *shard, const sheaf_shard_table *table,
                             const sheaf_block *block, GError **error);
bool sheaf_shard_check_slice(const sheaf_shard *shard, const sheaf_shard_slice *slice,
                             GError **error);

/* Gives blocks to the tables of a shard that has no index, for 4 bytes of memory a row. */
void sheaf_shard_sort(sheaf_shard *shard);

/* The row at a place in a block. */
static inline size_t sheaf_shard_row_at(const sheaf_shard_table *table, size_t place) {
    return table->order ? table->order[place] : place;
}

static inline const void *sheaf_shard_row(const sheaf_shard_table *table, size_t row) {
    return table->rows + row * sheaf_stored_bytes(table->floats, table->is_bf16);
}
