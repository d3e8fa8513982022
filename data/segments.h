/* Encoded rows on disk, which workers map: files are parsed once, and memory does not grow with
 * them.
 *
 * A segment is a sealed run of rows, in NAME-N.rows with their bags' items in NAME-N.bags. The
 * manifest of a set of rows, NAME.json, lists segments with the files that their rows came from,
 * and says which of those rows belong to the set. All of them last as long as the job that made
 * them. */
#pragma once

#include "base/storage.h"
#include "data/order.h"
#include "data/schema.h"

typedef struct {
    int64_t first, count; /* of its rows within the set; `first` may be below 0 */
    const guint8 *rows;
    const uint64_t *items;
} sheaf_segment;

/* A set of rows, to be read at any place. */
typedef struct {
    const sheaf_schema *schema;
    int64_t count;
    sheaf_counts before; /* where the rows of a followed file come in their run */
    sheaf_segment *segments;
    size_t n_segments;
    GPtrArray *mappings;    /* of GBytes */
    sheaf_storage *storage; /* that reading the rows may have to wait for */
    char *path;             /* to name if it stalls */
} sheaf_row_set;

sheaf_row_set *sheaf_row_set_open(sheaf_storage *storage, const char *folder, const char *name,
                                  const sheaf_schema *schema, GError **error);
/* A set of rows in memory. It takes both `rows` and `items`. */
sheaf_row_set *sheaf_row_set_of(const sheaf_schema *schema, GBytes *rows, GBytes *items,
                                const char *origin);
void sheaf_row_set_free(sheaf_row_set *rows);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_row_set, sheaf_row_set_free)

/* Removes the manifest and then the segments of that name. Rows that are open stay valid. */
void sheaf_row_set_remove(sheaf_storage *storage, const char *folder, const char *name);

typedef struct {
    const guint8 *bytes;
    const uint64_t *items; /* of its bags, one bag after another */
} sheaf_row;

/* The row at `bytes`, whose items are somewhere in `all_items`. */
static inline sheaf_row sheaf_row_of(const sheaf_schema *schema, const guint8 *bytes,
                                     const uint64_t *all_items) {
    bool has_items = schema->bags->len && all_items;
    return (sheaf_row){bytes, has_items ? all_items + sheaf_row_first_word(schema, bytes) : NULL};
}

static inline const sheaf_segment *sheaf_row_set_segment(const sheaf_row_set *rows,
                                                         int64_t number) {
    const sheaf_segment *segment = rows->segments;
    for (size_t span = rows->n_segments; span > 1; span -= span / 2)
        if (segment[span / 2].first <= number) segment += span / 2;
    return segment;
}

/* The row's bytes, which it does not read. */
static inline const guint8 *sheaf_row_set_bytes(const sheaf_row_set *rows, int64_t number) {
    const sheaf_segment *segment = sheaf_row_set_segment(rows, number);
    return segment->rows + (size_t)(number - segment->first) * rows->schema->stride;
}

static inline sheaf_row sheaf_row_set_at(const sheaf_row_set *rows, int64_t number) {
    return sheaf_row_of(rows->schema, sheaf_row_set_bytes(rows, number),
                        sheaf_row_set_segment(rows, number)->items);
}

enum { SHEAF_SEGMENT_ROWS = 1 << 22 };

typedef struct sheaf_row_set_writer sheaf_row_set_writer;

/* It seals a segment once that has `segment_rows`. */
sheaf_row_set_writer *sheaf_row_set_writer_new(sheaf_storage *storage, const char *folder,
                                               const char *name, const sheaf_schema *schema,
                                               int64_t segment_rows);
void sheaf_row_set_writer_free(sheaf_row_set_writer *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_row_set_writer, sheaf_row_set_writer_free)

/* Appends rows of the user's `file`, whose items are in `items`. It rewrites where each row says
 * that its items start. A write that fails may be reported only by a later call. */
bool sheaf_row_set_append(sheaf_row_set_writer *writer, const char *file, guint8 *rows,
                          size_t count, const uint64_t *items, GError **error);
bool sheaf_row_set_flush(sheaf_row_set_writer *writer, GError **error);
int64_t sheaf_row_set_written(const sheaf_row_set_writer *writer);

/* Has later manifests say what the run trains before these rows. */
void sheaf_row_set_place(sheaf_row_set_writer *writer, sheaf_counts before);

/* Seals the last segment, and saves the manifest of a set of `count` of the rows from `first` on.
 * Only then do other hosts see them. It may be called again for another set. */
bool sheaf_row_set_publish(sheaf_row_set_writer *writer, const char *name, int64_t first,
                           int64_t count, GError **error);

/* Of every label, weight, number and id so far, in order, however the files spelled them. */
uint64_t sheaf_row_set_checksum(const sheaf_row_set_writer *writer);
