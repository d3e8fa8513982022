/* An embedding table: a map from any 64-bit key to its own row, which grows on demand.
 * graph/exec/store.h describes rows, and the contracts of read, locate, advance and
 * release. */
#pragma once

#include "graph/exec/store.h"
#include "ps/saved_table.h"
#include "ps/spill.h"

/* `spec->name` must outlive the table. Without `spill`, all its rows stay in memory. */
sheaf_table *sheaf_table_new(const sheaf_variable_spec *spec, sheaf_spill *spill);
void sheaf_table_free(sheaf_table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_table, sheaf_table_free)

/* Takes `saved`, whose rows it has from then on. Such a table can only be read and visited. */
void sheaf_table_map(sheaf_table *table, sheaf_saved_table *saved);

size_t sheaf_table_row_floats(const sheaf_table *table);
void sheaf_table_read(const sheaf_table *table, const uint64_t *keys, size_t count,
                      sheaf_reading reading, float *out);
bool sheaf_table_locate(sheaf_table *table, const uint64_t *keys, size_t count, float **rows,
                        sheaf_pool *pool, GError **error);
void sheaf_table_advance(sheaf_table *table);
void sheaf_table_release(sheaf_table *table);

/* Says which step its rows are of, since rounding to bf16 is drawn for a key and a step. */
void sheaf_table_set_step(sheaf_table *table, int64_t step);

/* Whether the key has a row. */
bool sheaf_table_has(const sheaf_table *table, uint64_t key);

/* Starts loading the key's place in the index. */
void sheaf_table_prefetch(const sheaf_table *table, uint64_t key);

/* What a table knows of one key. */
typedef struct {
    uint64_t key;
    const void *row; /* as it is stored; NULL while the key awaits admission */
    bool is_bf16;
    uint32_t sightings; /* the steps that have seen a key that awaits admission */
    uint32_t idle;      /* steps since its last update, in a table that evicts */
} sheaf_table_entry;

typedef struct {
    size_t part, turn, slot, end;
    sheaf_saved_cursor saved;
} sheaf_table_cursor;

/* Visits the keys in no particular order, starting from a zeroed cursor, until it gives false. */
bool sheaf_table_next(const sheaf_table *table, sheaf_table_cursor *cursor,
                      sheaf_table_entry *entry);
/* Puts back an entry that a visit gave, and copies its row. */
bool sheaf_table_restore(sheaf_table *table, const sheaf_table_entry *entry, GError **error);

typedef struct {
    size_t rows, waiting;
} sheaf_table_counts;

sheaf_table_counts sheaf_table_count(const sheaf_table *table);

/* The keys that have been updated since its last snapshot or restore, if it tracks changes. */
size_t sheaf_table_changed(const sheaf_table *table);

/* The rows that it holds, which include evicted ones that are yet to be freed. Unlike
 * sheaf_table_count, it never walks the table. */
size_t sheaf_table_rows_held(const sheaf_table *table);
