#include "data/export/ids.h"

#include <inttypes.h>

#include "base/sorter.h"
#include "base/storage.h"
#include "data/cells/key.h"
#include "data/vocabulary.h"

bool sheaf_ids_keep(const char *folder, const char *path, uint64_t checksum, GError **error) {
    g_autofree char *kept = g_strdup_printf("%s/%016" PRIx64, folder, checksum);
    return sheaf_storage_make_folder(sheaf_disk(), folder, error) &&
           sheaf_storage_rename(sheaf_disk(), path, kept, error);
}

static void id_clear(gpointer id) {
    g_slist_free(((sheaf_id *)id)->aliases);
}

/* A record of the sorter is a big-endian table number, an id's text and its NUL, an `id_tail`, and
 * then one alias, which may be empty, and its NUL. So those of one id come out together. */
typedef struct __attribute__((packed)) {
    uint64_t key;
    int32_t feature;
} id_tail;

struct sheaf_id_stream {
    const sheaf_schema *schema;
    sheaf_id_filter filter;
    sheaf_sorter *sorter;
    GString *staged;
    const char *next; /* record */
};

static void add_spelling(uint32_t column, sheaf_cell cell, void *data) {
    sheaf_id_stream *stream = data;
    const sheaf_schema *schema = stream->schema;
    if (column >= schema->id_features->len) return;
    const sheaf_feature *feature =
        sheaf_schema_feature(schema, g_array_index(schema->id_features, int, column));
    uint64_t hash = sheaf_cell_hashes(cell, feature->seed, schema->rules).key;
    id_tail tail = {.key = sheaf_schema_key(schema, hash), .feature = feature->index};
    if (!stream->filter.holds(feature->table_index, tail.key, stream->filter.data)) return;
    g_autofree char *text = sheaf_cell_category(cell, schema->rules);
    size_t length = strlen(text);
    uint32_t table = GUINT32_TO_BE((uint32_t)feature->table_index);
    GString *record = g_string_truncate(stream->staged, 0);
    g_string_append_len(record, (const char *)&table, sizeof table);
    g_string_append_len(record, text, (gssize)length + 1);
    g_string_append_len(record, (const char *)&tail, sizeof tail);
    if (length != cell.length || memcmp(text, cell.text, length) != 0)
        g_string_append_len(record, cell.text, cell.length);
    sheaf_sorter_add(stream->sorter, record->str, (uint32_t)record->len + 1);
}

static bool read_folder(const char *folder, sheaf_id_stream *stream, GError **error) {
    sheaf_storage_refresh(sheaf_disk(), folder);
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    guint64 checksum = 0;
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (g_ascii_string_to_unsigned(name, 16, 0, G_MAXUINT64, &checksum, NULL) &&
            !sheaf_vocabulary_read(path, checksum, add_spelling, stream, error))
            return false;
    }
    return true;
}

static void advance(sheaf_id_stream *stream) {
    stream->next = sheaf_sorter_next(stream->sorter, &(uint32_t){0});
}

sheaf_id_stream *sheaf_id_stream_open(const char *folder, const sheaf_schema *schema,
                                      sheaf_id_filter filter, GError **error) {
    g_autoptr(sheaf_id_stream) stream = g_new(sheaf_id_stream, 1);
    *stream = (sheaf_id_stream){.schema = schema,
                                .filter = filter,
                                .sorter = sheaf_sorter_new(SHEAF_SORTER_BYTES),
                                .staged = g_string_new(NULL)};
    if (!read_folder(folder, stream, error) || !sheaf_sorter_start(stream->sorter, error))
        return NULL;
    advance(stream);
    return g_steal_pointer(&stream);
}

void sheaf_id_stream_free(sheaf_id_stream *stream) {
    if (!stream) return;
    sheaf_sorter_free(stream->sorter);
    g_string_free(stream->staged, true);
    g_free(stream);
}

/* Reads the next record, and gives its alias. Gives NULL unless there is one of that table. */
static const char *peek(const sheaf_id_stream *stream, guint table, sheaf_id *id) {
    uint32_t wanted = GUINT32_TO_BE(table);
    if (!stream->next || memcmp(stream->next, &wanted, sizeof wanted) != 0) return NULL;
    const char *text = stream->next + sizeof wanted;
    const id_tail *tail = (const void *)(text + strlen(text) + 1);
    *id = (sheaf_id){.key = tail->key, .text = text, .feature = tail->feature};
    return (const char *)(tail + 1);
}

bool sheaf_id_stream_next(sheaf_id_stream *stream, guint table, sheaf_id *id) {
    if (!peek(stream, table, id)) return false;
    sheaf_id same;
    for (const char *alias; (alias = peek(stream, table, &same)) && same.key == id->key;) {
        if (*alias && !g_slist_find_custom(id->aliases, alias, (GCompareFunc)strcmp))
            id->aliases = g_slist_prepend(id->aliases, (char *)alias);
        advance(stream);
    }
    return true;
}

static void number_rows(sheaf_ids *ids) {
    g_autoptr(GHashTable) last_rows = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < ids->tables->len; i++) {
        GArray *table = ids->tables->pdata[i];
        char *variable = sheaf_schema_table(ids->schema, i)->variable;
        size_t last = GPOINTER_TO_SIZE(g_hash_table_lookup(last_rows, variable));
        if (ids->schema->feeds_imported) last = SHEAF_UNSEEN_ROW;
        for (guint k = 0; k < table->len; k++) {
            sheaf_id *id = &g_array_index(table, sheaf_id, k);
            id->row = (int64_t)++last;
            if (ids->by_key) g_hash_table_add(ids->by_key, &id->key);
        }
        g_hash_table_insert(last_rows, variable, GSIZE_TO_POINTER(last));
    }
}

sheaf_ids *sheaf_ids_load(const char *folder, const sheaf_schema *schema, sheaf_id_filter filter,
                          GError **error) {
    sheaf_id_stream *stream = sheaf_id_stream_open(folder, schema, filter, error);
    if (!stream) return NULL;
    sheaf_ids *ids = g_new(sheaf_ids, 1);
    *ids = (sheaf_ids){.schema = schema,
                       .tables = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
                       .stream = stream};
    for (guint i = 0; i < schema->tables->len; i++) {
        GArray *table = g_array_new(false, false, sizeof(sheaf_id));
        g_array_set_clear_func(table, id_clear);
        for (sheaf_id id; sheaf_id_stream_next(stream, i, &id);) g_array_append_val(table, id);
        g_ptr_array_add(ids->tables, table);
    }
    for (guint i = 0; i < schema->features->len && !ids->by_key; i++)
        if (sheaf_schema_feature(schema, i)->type->is_derived)
            ids->by_key = g_hash_table_new(g_int64_hash, g_int64_equal);
    number_rows(ids);
    return ids;
}

void sheaf_ids_drop_unread(sheaf_ids *ids) {
    g_autofree bool *is_read = g_new0(bool, ids->tables->len);
    for (guint i = 0; i < ids->schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(ids->schema, i);
        if (feature->table_index >= 0 && !feature->is_unread) is_read[feature->table_index] = true;
    }
    if (ids->by_key) g_hash_table_remove_all(ids->by_key);
    for (guint i = 0; i < ids->tables->len; i++)
        if (!is_read[i]) g_array_set_size(ids->tables->pdata[i], 0);
    number_rows(ids);
}

void sheaf_ids_free(sheaf_ids *ids) {
    if (!ids) return;
    if (ids->by_key) g_hash_table_unref(ids->by_key);
    g_ptr_array_unref(ids->tables);
    sheaf_id_stream_free(ids->stream);
    g_free(ids);
}

/* An id starts with its key. */
const sheaf_id *sheaf_ids_find(const sheaf_ids *ids, uint64_t key) {
    return g_hash_table_lookup(ids->by_key, &key);
}

char *sheaf_ids_show(const sheaf_ids *ids, const sheaf_id *id) {
    const sheaf_feature *feature = sheaf_schema_feature(ids->schema, id->feature);
    char *shown = feature->type->show_id ? feature->type->show_id(feature, ids, id->text) : NULL;
    return shown ?: g_strdup(id->text);
}
