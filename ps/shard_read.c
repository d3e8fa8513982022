#include <jansson.h>
#include <string.h>
#include <xxhash.h>

#include "graph/ops/ops.h"
#include "ps/shard.h"

typedef struct {
    json_t *header;
    const char *data; /* what follows the header */
    size_t size;
    bool whole;
} shard;

/* A vector reads as one column. */
typedef struct {
    const void *data;
    size_t rows, columns;
} matrix;

static bool find_tensor(const shard *s, const char *name, size_t element, matrix *m,
                        GError **error) {
    json_int_t from = 0;
    json_int_t to = 0;
    json_t *shape = NULL;
    if (json_unpack(json_object_get(s->header, name), "{s:o, s:[II]}", "shape", &shape,
                    "data_offsets", &from, &to))
        return sheaf_refuse(error, "tensor \"%s\" is missing", name);
    m->rows = (size_t)json_integer_value(json_array_get(shape, 0));
    m->columns =
        json_array_size(shape) > 1 ? (size_t)json_integer_value(json_array_get(shape, 1)) : 1;
    size_t bytes = 0;
    if (from < 0 || to < from || (size_t)to > s->size || (size_t)from % element ||
        !g_size_checked_mul(&bytes, m->rows, m->columns) ||
        !g_size_checked_mul(&bytes, bytes, element) || bytes != (size_t)(to - from))
        return sheaf_refuse(error, "tensor \"%s\" does not lie within the file", name);
    m->data = s->data + from;
    return true;
}

/* One of a table's tensors. An `optional` one that is missing has no rows. */
static bool find_beside(const shard *s, const sheaf_held *held, const char *suffix, size_t element,
                        bool optional, matrix *m, GError **error) {
    g_autofree char *name = g_strconcat(held->spec.name, suffix, NULL);
    *m = (matrix){0};
    return (optional && !json_object_get(s->header, name)) ||
           find_tensor(s, name, element, m, error);
}

static bool take_entry(const sheaf_held *held, sheaf_table_entry entry, GError **error) {
    return sheaf_shard_of(entry.key, held->spec.shards) != held->spec.shard ||
           sheaf_table_restore(held->table, &entry, error);
}

static bool read_table(const shard *s, const sheaf_held *held, const matrix *rows, GError **error) {
    matrix keys;
    matrix idle;
    matrix waiting;
    if (!find_beside(s, held, ":keys", sizeof(uint64_t), false, &keys, error) ||
        !find_beside(s, held, ":idle", sizeof(uint32_t), true, &idle, error) ||
        !find_beside(s, held, ":waiting", sizeof(uint64_t), true, &waiting, error))
        return false;
    if (keys.rows * keys.columns != rows->rows || rows->columns < sheaf_row_floats(&held->spec) ||
        (idle.data && idle.rows * idle.columns != rows->rows) ||
        (waiting.data && waiting.columns != SHEAF_WAITING_COLUMNS))
        return sheaf_refuse(error, "table \"%s\" does not fit the model", held->spec.name);
    for (size_t i = 0; i < rows->rows; i++) {
        sheaf_table_entry entry = {.key = ((const uint64_t *)keys.data)[i],
                                   .row = (const float *)rows->data + i * rows->columns,
                                   .idle = idle.data ? ((const uint32_t *)idle.data)[i] : 0};
        if (!take_entry(held, entry, error)) return false;
    }
    for (size_t i = 0; waiting.data && i < waiting.rows; i++) {
        const uint64_t *at = (const uint64_t *)waiting.data + i * SHEAF_WAITING_COLUMNS;
        sheaf_table_entry entry = {
            .key = at[0], .sightings = (uint32_t)at[1], .idle = (uint32_t)at[2]};
        if (!take_entry(held, entry, error)) return false;
    }
    return true;
}

/* Copies the part of a saved slice that overlaps the one held, and gives its length. */
static size_t read_dense(const sheaf_held *held, size_t offset, const matrix *saved) {
    const sheaf_variable_spec *spec = &held->spec;
    size_t from = MAX(offset, spec->offset);
    size_t to = MIN(offset + saved->columns, spec->offset + spec->width);
    for (size_t slot = 0; slot <= (size_t)spec->slots && from < to; slot++)
        memcpy(held->dense + slot * spec->width + (from - spec->offset),
               (const float *)saved->data + slot * saved->columns + (from - offset),
               (to - from) * sizeof(float));
    return from < to ? to - from : 0;
}

static bool read_tensor(const shard *s, sheaf_variables *variables, const char *name,
                        size_t *dense_read, GError **error) {
    const char *colon = strrchr(name, ':');
    if (!colon || g_strv_contains((const char *[]){":keys", ":idle", ":waiting", NULL}, colon))
        return true;
    g_autofree char *variable = g_strndup(name, (size_t)(colon - name));
    const sheaf_held *held = g_hash_table_lookup(variables->by_name, variable);
    if (!held)
        return !s->whole || sheaf_refuse(error, "the model has no variable \"%s\"", variable);
    matrix m;
    if (!find_tensor(s, name, sizeof(float), &m, error)) return false;
    if (held->table) return read_table(s, held, &m, error);
    guint64 offset = 0;
    if (!g_ascii_string_to_unsigned(colon + 1, 10, 0, INT64_MAX, &offset, NULL) ||
        m.rows <= (size_t)held->spec.slots)
        return sheaf_refuse(error, "tensor \"%s\" does not fit the model", name);
    *dense_read += read_dense(held, offset, &m);
    return true;
}

bool sheaf_shard_read(sheaf_variables *variables, GBytes *file, bool whole, size_t *dense_read,
                      GError **error) {
    size_t size = 0;
    const char *bytes = g_bytes_get_data(file, &size);
    uint64_t length = 0;
    if (size < sizeof length) return sheaf_refuse(error, "the file has no header");
    memcpy(&length, bytes, sizeof length);
    size_t rest = size - sizeof length;
    json_auto_t *header = length <= rest && length % 8 == 0
                              ? json_loadb(bytes + sizeof length, length, 0, NULL)
                              : NULL;
    if (!json_is_object(header)) return sheaf_refuse(error, "the header is not a JSON object");
    shard s = {.header = header,
               .data = bytes + sizeof length + length,
               .size = rest - length,
               .whole = whole};
    for (void *at = json_object_iter(header); at; at = json_object_iter_next(header, at))
        if (!read_tensor(&s, variables, json_object_iter_key(at), dense_read, error)) return false;
    return true;
}

bool sheaf_shard_verify(GBytes *file, sheaf_shard_digest digest, GError **error) {
    size_t size = 0;
    const void *bytes = g_bytes_get_data(file, &size);
    if (size != digest.bytes)
        return sheaf_refuse(error, "the file is damaged: it has %zu bytes, not %zu", size,
                            (size_t)digest.bytes);
    return XXH3_64bits(bytes, size) == digest.checksum ||
           sheaf_refuse(error, "the file is damaged: its checksum differs from the manifest's");
}
