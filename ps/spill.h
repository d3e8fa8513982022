/* The memory that a process's tables share under tables.memory, and the files for their other rows.
 * The files are mapped, so a row is read and written in the same way wherever it lies. */
#pragma once

#include "base/error.h"

typedef struct {
    char *folder;
    size_t limit;
    size_t row_bytes, hot_bytes; /* of all the tables' rows, and of those in memory */
    size_t index_bytes;          /* that the tables' indexes count against the limit */
    uint64_t hits, misses;       /* updates of rows that were in memory, and that were not */
} sheaf_spill;

/* Fails unless a file can be made in `folder`, which is TMPDIR if NULL. */
sheaf_spill *sheaf_spill_new(size_t limit, const char *folder, GError **error);
sheaf_spill *sheaf_spill_ref(sheaf_spill *spill);
void sheaf_spill_unref(sheaf_spill *spill);

/* The bytes of rows that may be in memory. */
static inline size_t sheaf_spill_room(const sheaf_spill *spill) {
    return spill->limit - MIN(spill->index_bytes, spill->limit / 4 * 3);
}

/* One table's file, of equal chunks. It has no name, so nothing is ever left behind. If the disk
 * fails under it, the process ends with a message that says so. */
typedef struct sheaf_spill_file sheaf_spill_file;

sheaf_spill_file *sheaf_spill_file_new(const sheaf_spill *spill, size_t chunk_bytes);
void sheaf_spill_file_free(sheaf_spill_file *file);

/* Gives chunk `number`, once the disk has set room aside for it. It lasts as long as the file. */
void *sheaf_spill_file_chunk(sheaf_spill_file *file, size_t number, GError **error);

/* Has the disk start reading these bytes of a chunk, and does not wait. */
void sheaf_spill_fetch(const void *start, size_t bytes);
