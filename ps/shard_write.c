#include <math.h>
#include <xxhash.h>

#include "ps/safetensors.h"
#include "ps/shard.h"

enum { STAGED_BYTES = 1 << 18, WRITEBACK_BYTES = 16 << 20 };

/* Small pieces are staged, so that hashing and writing see large ones. */
typedef struct {
    sheaf_file_writer *file;
    XXH3_state_t *hash;
    GByteArray *staged;
    uint64_t bytes;
} stream;

/* The disk starts on what is written while the rest is gathered. */
static void flush(stream *s) {
    XXH3_64bits_update(s->hash, s->staged->data, s->staged->len);
    sheaf_file_writer_put(s->file, s->staged->data, s->staged->len);
    s->bytes += s->staged->len;
    if (s->bytes % WRITEBACK_BYTES < s->staged->len) sheaf_file_writer_start_sync(s->file);
    g_byte_array_set_size(s->staged, 0);
}

static void put(stream *s, const void *data, size_t bytes) {
    for (size_t at = 0; at < bytes; at += STAGED_BYTES) {
        g_byte_array_append(s->staged, (const guint8 *)data + at, MIN(STAGED_BYTES, bytes - at));
        if (s->staged->len >= STAGED_BYTES) flush(s);
    }
}

/* A variable's tensors. A file has all of one kind, then all of the next, which keeps each aligned.
 */
typedef enum { KEYS, WAITING, IDLE, FLOATS, KINDS } kind;

static bool has_tensor(const sheaf_held *held, kind k) {
    if (k == WAITING) return held->spec.admit_after > 1;
    return k == IDLE ? held->spec.evict_after != 0 : k == FLOATS || held->table;
}

static void describe(sheaf_safetensors *header, const sheaf_held *held, kind k,
                     sheaf_table_counts counts) {
    g_autofree char *slice = g_strdup_printf(":%zu", held->spec.offset);
    const struct {
        const char *suffix, *dtype;
        size_t rows, columns; /* a vector has no columns */
    } tensors[] =
        {
            [KEYS] = {":keys", "I64", counts.rows, 0},
            [WAITING] = {":waiting", "I64", counts.waiting, SHEAF_WAITING_COLUMNS},
            [IDLE] = {":idle", "I32", counts.rows, 0},
            [FLOATS] = {":rows", "F32", counts.rows, sheaf_row_floats(&held->spec)},
            [KINDS] = {slice, "F32", 1 + (size_t)held->spec.slots, held->spec.width},
        },
      *t = &tensors[held->table ? k : KINDS];
    g_autofree char *name = g_strconcat(held->spec.name, t->suffix, NULL);
    sheaf_safetensors_list(header, name, t->dtype,
                           (int64_t[]){(int64_t)t->rows, (int64_t)t->columns}, t->columns ? 2 : 1);
}

static void put_header(stream *s, const GPtrArray *all) {
    sheaf_safetensors header = {json_object(), 0};
    g_autofree sheaf_table_counts *counts = g_new0(sheaf_table_counts, all->len + 1);

    for (kind k = KEYS; k < KINDS; k++)
        for (guint i = 0; i < all->len; i++) {
            const sheaf_held *held = all->pdata[i];
            if (k == KEYS && held->table) counts[i] = sheaf_table_count(held->table);
            if (has_tensor(held, k)) describe(&header, held, k, counts[i]);
        }
    g_autoptr(GString) start = sheaf_safetensors_finish(&header);
    put(s, start->str, start->len);
}

static bool put_row(stream *s, const sheaf_held *held, const float *row, GError **error) {
    bool finite = true;
    size_t floats = sheaf_row_floats(&held->spec);
    for (size_t i = 0; i < floats; i++) finite &= isfinite(row[i]) != 0;
    put(s, row, floats * sizeof *row);
    return finite || sheaf_fail(error,
                                "\"%s\" has a weight or optimizer state that is not finite; lower "
                                "optimizer.lr, or scale the numerics with data.numeric_transform",
                                held->spec.name);
}

static bool put_tensor(stream *s, const sheaf_held *held, kind k, GError **error) {
    if (!held->table) return put_row(s, held, held->dense, error);
    sheaf_table_cursor cursor = {.reads_rows = k == FLOATS};
    for (sheaf_table_entry e; sheaf_table_next(held->table, &cursor, &e);) {
        uint64_t waiting[SHEAF_WAITING_COLUMNS] = {e.key, e.sightings, e.idle};
        if (k == WAITING && !e.row) put(s, waiting, sizeof waiting);
        if (k == KEYS && e.row) put(s, &e.key, sizeof e.key);
        if (k == IDLE && e.row) put(s, &e.idle, sizeof e.idle);
        if (k == FLOATS && e.row && !put_row(s, held, e.row, error)) return false;
    }
    return true;
}

static bool put_tensors(stream *s, const GPtrArray *all, GError **error) {
    for (kind k = KEYS; k < KINDS; k++)
        for (guint i = 0; i < all->len; i++)
            if (has_tensor(all->pdata[i], k) && !put_tensor(s, all->pdata[i], k, error))
                return false;
    return true;
}

bool sheaf_shard_write(const sheaf_variables *variables, sheaf_storage *storage, const char *path,
                       sheaf_shard_digest *digest, GError **error) {
    g_autoptr(sheaf_file_writer) file =
        sheaf_file_writer_new(storage, path, SHEAF_WRITE_NEW, error);
    if (!file) return false;
    g_autoptr(GByteArray) staged = g_byte_array_new();
    stream s = {.file = file, .hash = XXH3_createState(), .staged = staged};
    XXH3_64bits_reset(s.hash);
    put_header(&s, variables->held);
    bool finite = put_tensors(&s, variables->held, error);
    flush(&s);
    *digest = (sheaf_shard_digest){s.bytes, XXH3_64bits_digest(s.hash)};
    XXH3_freeState(s.hash);
    if (finite && sheaf_file_writer_sync(file, error) && sheaf_file_writer_close(file, error))
        return true;
    sheaf_storage_remove(storage, path, NULL);
    return false;
}
