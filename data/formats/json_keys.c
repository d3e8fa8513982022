#include "data/formats/json_keys.h"

#include <jansson.h>

#include "data/formats/columns.h"
#include "data/formats/json_lines.h"

enum { TOP_BYTES = 32 << 20 };

/* The kind of a key that has only been null, or an empty list, so far. */
#define UNKNOWN ((sheaf_declared_kind)-1)

typedef struct {
    sheaf_row_sink sink;
    char *const *wanted;
    sheaf_json_keys *keys;
    GHashTable *places; /* from a column's name to its place */
    size_t bytes;
    GError *failure;
} search;

/* A structure is a row with the name of its type in place of each value. */
static sheaf_declared_kind plain_kind(const json_t *structure) {
    const char *type = json_string_value(structure);
    return !type                           ? SHEAF_DECLARED_UNUSABLE
           : g_str_equal(type, "NULL")     ? UNKNOWN
           : g_str_equal(type, "BOOLEAN")  ? SHEAF_DECLARED_BOOLEAN
           : g_str_equal(type, "DOUBLE")   ? SHEAF_DECLARED_REAL
           : g_str_has_suffix(type, "INT") ? SHEAF_DECLARED_INTEGER
                                           : SHEAF_DECLARED_TEXT;
}

static sheaf_declared_kind item_kind(json_t *structure) {
    bool pair = json_object_size(structure) == 2;
    for (void *at = json_object_iter(structure); at; at = json_object_iter_next(structure, at))
        pair = pair && json_is_string(json_object_iter_value(at));
    return pair ? SHEAF_DECLARED_PAIR : plain_kind(structure);
}

static sheaf_declared_kind joined(sheaf_declared_kind a, sheaf_declared_kind b) {
    if (a == b || a == UNKNOWN || b == UNKNOWN) return a == UNKNOWN ? b : a;
    if (MAX(a, b) >= SHEAF_DECLARED_PAIR) return SHEAF_DECLARED_UNUSABLE;
    bool numbers = MIN(a, b) == SHEAF_DECLARED_INTEGER && MAX(a, b) == SHEAF_DECLARED_REAL;
    return numbers ? SHEAF_DECLARED_REAL : SHEAF_DECLARED_TEXT;
}

/* Past the limit of columns, as where keys are ids, only a wanted one is still noted. */
static sheaf_declared_column *column_named(search *s, const char *name, const char *pointer) {
    GArray *columns = s->keys->description.columns;
    gpointer place = NULL;
    if (!g_hash_table_lookup_extended(s->places, name, NULL, &place)) {
        if (columns->len >= SHEAF_MOST_COLUMNS &&
            !(s->wanted && g_strv_contains((const char *const *)s->wanted, name)))
            return NULL;
        sheaf_declared_column column = {.name = g_strdup(name), .kind = UNKNOWN};
        place = GUINT_TO_POINTER(columns->len);
        g_hash_table_insert(s->places, column.name, place);
        g_array_append_val(columns, column);
        g_ptr_array_add(s->keys->pointers, g_strdup(pointer));
    }
    return &g_array_index(columns, sheaf_declared_column, GPOINTER_TO_UINT(place));
}

/* `outer_name` is NULL for a row itself. */
static void note_keys(search *s, json_t *object, const char *outer_name,
                      const char *outer_pointer) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(object, key, value) {
        g_autofree char *name =
            outer_name ? g_strconcat(outer_name, ".", key, NULL) : g_strdup(key);
        g_autoptr(GString) step = g_string_new(key);
        g_string_replace(step, "~", "~0", 0);
        g_string_replace(step, "/", "~1", 0);
        g_autofree char *pointer = g_strconcat(outer_pointer, "/", step->str, NULL);
        sheaf_declared_column *column = column_named(s, name, pointer);
        if (column) {
            column->list |= json_is_array(value);
            column->kind =
                joined(column->kind, json_is_array(value) ? item_kind(json_array_get(value, 0))
                                                          : plain_kind(value));
        }
        note_keys(s, value, name, pointer);
    }
}

static void search_piece(sheaf_piece *piece, void *data) {
    search *s = data;
    const char *start = piece->at;
    g_autoptr(GArray) lines = sheaf_json_lines_take(piece);
    s->bytes += (size_t)(piece->at - start);
    g_autoptr(sheaf_query) query =
        sheaf_json_lines_select(lines, "TRY(json_structure(line))", &s->failure);
    g_autoptr(GHashTable) met = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    while (query) {
        g_autoptr(duckdb_chunk) chunk = NULL;
        if (!sheaf_query_fetch(query, &chunk, &s->failure) || !chunk) return;
        sheaf_elements texts = sheaf_elements_of(sheaf_duckdb.data_chunk_get_vector(chunk, 0));
        for (size_t i = 0; i < sheaf_duckdb.data_chunk_get_size(chunk); i++) {
            sheaf_cell text = sheaf_element_text(texts, i);
            if (!g_hash_table_add(met, g_strndup(text.text, text.length))) continue;
            json_auto_t *structure = json_loadb(text.text, text.length, 0, NULL);
            s->keys->has_rows |= text.length > 0;
            note_keys(s, structure, NULL, "");
        }
    }
}

static void begin(sheaf_row_sink *self G_GNUC_UNUSED, int lane G_GNUC_UNUSED) {}

static bool commit(sheaf_row_sink *self, int lane G_GNUC_UNUSED, size_t first_line G_GNUC_UNUSED,
                   GError **error G_GNUC_UNUSED) {
    search *s = (search *)self;
    char *const *missing = s->wanted;
    while (missing && *missing && g_hash_table_contains(s->places, *missing)) missing++;
    self->satisfied = s->failure || (missing ? !*missing : s->bytes >= TOP_BYTES);
    return true;
}

sheaf_json_keys *sheaf_json_keys_read(const char *path, const char *encoding, char *const *wanted,
                                      GError **error) {
    g_autoptr(sheaf_json_keys) keys = g_new(sheaf_json_keys, 1);
    *keys = (sheaf_json_keys){.description = sheaf_description_empty(),
                              .pointers = g_ptr_array_new_with_free_func(g_free)};
    g_autoptr(GHashTable) places = g_hash_table_new(g_str_hash, g_str_equal);
    search s = {.sink = {.lanes = 1, .begin = begin, .commit = commit},
                .wanted = wanted,
                .keys = keys,
                .places = places};
    g_autoptr(sheaf_window) window = sheaf_window_open(path, encoding, 1, error);
    if (!window) return NULL;
    if (sheaf_duckdb_load("JSON lines", &s.failure) &&
        !sheaf_pieces_read(window, &s.sink, search_piece, &s, error))
        return NULL;
    if (s.failure) {
        g_propagate_prefixed_error(error, s.failure, "%s: ", path);
        return NULL;
    }
    for (guint i = 0; i < keys->description.columns->len; i++) {
        sheaf_declared_column *column =
            &g_array_index(keys->description.columns, sheaf_declared_column, i);
        if (column->kind == UNKNOWN) column->kind = SHEAF_DECLARED_TEXT;
    }
    return g_steal_pointer(&keys);
}

void sheaf_json_keys_free(sheaf_json_keys *keys) {
    if (!keys) return;
    sheaf_description_clear(&keys->description);
    g_ptr_array_unref(keys->pointers);
    g_free(keys);
}
