/* An embedding table: a map from any 64-bit key to its own row, which grows on demand.
 * graph/exec/store.h describes rows, and the contracts of read and locate. */
#pragma once

#include "graph/exec/store.h"

/* `spec->name` must outlive the table. */
sheaf_table *sheaf_table_new(const sheaf_variable_spec *spec);
void sheaf_table_free(sheaf_table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_table, sheaf_table_free)

size_t sheaf_table_size(const sheaf_table *table);

void sheaf_table_read(const sheaf_table *table, const uint64_t *keys, size_t count, bool training,
                      float *out);

/* Rows never move, so the pointers stay valid. */
bool sheaf_table_locate(sheaf_table *table, const uint64_t *keys, size_t count, float **rows,
                        GError **error);

typedef struct {
    size_t part, slot;
} sheaf_table_cursor;

/* Visits the rows in no particular order, starting from a zeroed cursor. NULL ends the visit. */
const float *sheaf_table_next(const sheaf_table *table, sheaf_table_cursor *cursor, uint64_t *key);
