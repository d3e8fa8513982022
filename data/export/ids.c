#include "data/export/ids.h"

#include <inttypes.h>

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

typedef struct {
    sheaf_ids *ids;
    bool (*is_needed)(int table, uint64_t key, const void *data);
    const void *data;
    GHashTable *seen; /* hashes of spellings, which several files may have, or an older one twice */
} loading;

static void add_spelling(uint32_t column, sheaf_cell cell, void *data) {
    const loading *l = data;
    const sheaf_schema *schema = l->ids->schema;
    if (column >= schema->id_features->len) return;
    const sheaf_feature *feature =
        sheaf_schema_feature(schema, g_array_index(schema->id_features, int, column));
    sheaf_hashes hashes = sheaf_cell_hashes(cell, feature->seed, schema->rules);
    hashes.key = sheaf_schema_key(schema, hashes.key);
    if (!l->is_needed(feature->table_index, hashes.key, l->data) ||
        !g_hash_table_add(l->seen, GSIZE_TO_POINTER(hashes.spelling)))
        return;
    char *spelled = g_string_chunk_insert_len(l->ids->texts, cell.text, cell.length);
    g_autofree char *category = sheaf_cell_category(cell, schema->rules);
    bool same = g_str_equal(category, spelled);
    sheaf_id id = {.key = hashes.key,
                   .text = same ? spelled : g_string_chunk_insert(l->ids->texts, category),
                   .aliases = same ? NULL : g_slist_prepend(NULL, spelled),
                   .feature = feature->index};
    g_array_append_val((GArray *)l->ids->tables->pdata[feature->table_index], id);
}

static bool read_folder(const char *folder, loading *l, GError **error) {
    sheaf_storage_refresh(sheaf_disk(), folder);
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    guint64 checksum = 0;
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (g_ascii_string_to_unsigned(name, 16, 0, G_MAXUINT64, &checksum, NULL) &&
            !sheaf_vocabulary_read(path, checksum, add_spelling, l, error))
            return false;
    }
    return true;
}

static gint by_text(gconstpointer x, gconstpointer y) {
    return strcmp(((const sheaf_id *)x)->text, ((const sheaf_id *)y)->text);
}

/* Each entry comes with one alias at most. */
static void merge_equal(GArray *table) {
    g_array_sort(table, by_text);
    sheaf_id *all = (void *)table->data;
    guint kept = 0;
    for (guint i = 0; i < table->len; i++) {
        GSList *alias = g_steal_pointer(&all[i].aliases);
        if (!kept || all[kept - 1].key != all[i].key) all[kept++] = all[i];
        all[kept - 1].aliases = g_slist_concat(alias, all[kept - 1].aliases);
    }
    g_array_set_size(table, kept);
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

sheaf_ids *sheaf_ids_load(const char *folder, const sheaf_schema *schema,
                          bool (*is_needed)(int table, uint64_t key, const void *data),
                          const void *data, GError **error) {
    g_autoptr(sheaf_ids) ids = g_new(sheaf_ids, 1);
    *ids = (sheaf_ids){.schema = schema,
                       .tables = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
                       .texts = g_string_chunk_new(1 << 16)};
    for (guint i = 0; i < schema->tables->len; i++) {
        GArray *table = g_array_new(false, false, sizeof(sheaf_id));
        g_array_set_clear_func(table, id_clear);
        g_ptr_array_add(ids->tables, table);
    }
    for (guint i = 0; i < schema->features->len && !ids->by_key; i++)
        if (sheaf_schema_feature(schema, i)->type->is_derived)
            ids->by_key = g_hash_table_new(g_int64_hash, g_int64_equal);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    if (!read_folder(folder, &(loading){ids, is_needed, data, seen}, error)) return NULL;
    for (guint i = 0; i < ids->tables->len; i++) merge_equal(ids->tables->pdata[i]);
    number_rows(ids);
    return g_steal_pointer(&ids);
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
    g_string_chunk_free(ids->texts);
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
