#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "ps/shard.h"

enum { STAGED_BYTES = 1 << 18 };

/* Small pieces are staged, so that hashing and writing see large ones. */
typedef struct {
    FILE *file;
    XXH3_state_t *hash;
    GByteArray *staged;
    uint64_t bytes;
    int failure; /* the first errno */
} stream;

static void flush(stream *s) {
    XXH3_64bits_update(s->hash, s->staged->data, s->staged->len);
    if (fwrite(s->staged->data, 1, s->staged->len, s->file) != s->staged->len && !s->failure)
        s->failure = errno;
    s->bytes += s->staged->len;
    g_byte_array_set_size(s->staged, 0);
}

static void put(stream *s, const void *data, size_t bytes) {
    for (size_t at = 0; at < bytes; at += STAGED_BYTES) {
        g_byte_array_append(s->staged, (const guint8 *)data + at, MIN(STAGED_BYTES, bytes - at));
        if (s->staged->len >= STAGED_BYTES) flush(s);
    }
}

static void describe(json_t *header, const sheaf_held *held, const char *suffix, json_t *shape,
                     json_int_t bytes, json_int_t *offset) {
    g_autofree char *name = g_strconcat(held->spec.name, suffix, NULL);
    json_object_set_new(header, name,
                        json_pack("{s:s, s:o, s:[II]}", "dtype",
                                  strcmp(suffix, ":keys") ? "F32" : "I64", "shape", shape,
                                  "data_offsets", *offset, *offset + bytes));
    *offset += bytes;
}

/* All keys come first, which keeps them aligned to eight bytes. */
static void put_header(stream *s, const GPtrArray *all) {
    json_auto_t *header = json_object();
    json_int_t offset = 0;
    for (guint i = 0; i < all->len; i++) {
        const sheaf_held *held = all->pdata[i];
        if (!held->table) continue;
        json_int_t rows = (json_int_t)sheaf_table_size(held->table);
        describe(header, held, ":keys", json_pack("[I]", rows), rows * 8, &offset);
    }
    for (guint i = 0; i < all->len; i++) {
        const sheaf_held *held = all->pdata[i];
        g_autofree char *slice = g_strdup_printf(":%zu", held->spec.offset);
        json_int_t rows =
            held->table ? (json_int_t)sheaf_table_size(held->table) : 1 + held->spec.slots;
        json_int_t floats =
            (json_int_t)(held->table ? sheaf_row_floats(&held->spec) : held->spec.width);
        describe(header, held, held->table ? ":rows" : slice, json_pack("[II]", rows, floats),
                 rows * floats * 4, &offset);
    }
    g_autofree char *text = json_dumps(header, JSON_COMPACT);
    uint64_t padded = (strlen(text) + 7) / 8 * 8;
    put(s, &padded, sizeof padded);
    put(s, text, strlen(text));
    put(s, "       ", padded - strlen(text));
}

static bool put_row(stream *s, const sheaf_held *held, const float *row, GError **error) {
    bool finite = true;
    for (size_t i = 0; i < held->spec.width; i++) finite &= isfinite(row[i]) != 0;
    put(s, row, sheaf_row_floats(&held->spec) * sizeof *row);
    return finite || sheaf_fail(error, "\"%s\" has a weight that is not finite; lower optimizer.lr",
                                held->spec.name);
}

static bool put_tensors(stream *s, const GPtrArray *all, GError **error) {
    uint64_t key = 0;
    for (guint i = 0; i < all->len; i++) {
        const sheaf_held *held = all->pdata[i];
        sheaf_table_cursor cursor = {0};
        while (held->table && sheaf_table_next(held->table, &cursor, &key))
            put(s, &key, sizeof key);
    }
    for (guint i = 0; i < all->len; i++) {
        const sheaf_held *held = all->pdata[i];
        sheaf_table_cursor cursor = {0};
        if (held->dense && !put_row(s, held, held->dense, error)) return false;
        for (const float *row; held->table && (row = sheaf_table_next(held->table, &cursor, &key));)
            if (!put_row(s, held, row, error)) return false;
    }
    return true;
}

bool sheaf_shard_write(const sheaf_variables *variables, const char *path,
                       sheaf_shard_digest *digest, GError **error) {
    FILE *file = fopen(path, "wbe");
    if (!file) return sheaf_fail(error, "%s: %s", path, g_strerror(errno));
    g_autoptr(GByteArray) staged = g_byte_array_sized_new(2 * STAGED_BYTES);
    stream s = {file, XXH3_createState(), staged, 0, 0};
    XXH3_64bits_reset(s.hash);
    put_header(&s, variables->held);
    bool finite = put_tensors(&s, variables->held, error);
    flush(&s);
    *digest = (sheaf_shard_digest){s.bytes, XXH3_64bits_digest(s.hash)};
    XXH3_freeState(s.hash);
    if ((fflush(file) || fsync(fileno(file))) && !s.failure) s.failure = errno;
    if (fclose(file) && !s.failure) s.failure = errno;
    if (finite && !s.failure) return true;
    unlink(path);
    return finite && sheaf_fail(error, "%s: %s", path, g_strerror(s.failure));
}
