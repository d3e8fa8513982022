#include "launch/run/ids.h"

#include <inttypes.h>

#include "data/cells/number.h"
#include "launch/run/folder.h"

bool sheaf_ids_keep(const char *folder, const char *path, uint64_t checksum, GError **error) {
    g_autofree char *parent = g_build_filename(folder, SHEAF_RUN_IDS, NULL);
    g_autofree char *kept = g_strdup_printf("%s/%016" PRIx64, parent, checksum);
    return sheaf_storage_make_folder(sheaf_disk(), parent, error) &&
           sheaf_storage_rename(sheaf_disk(), path, kept, error);
}

static void id_clear(gpointer id) {
    g_slist_free(((sheaf_id *)id)->aliases);
}

typedef struct {
    sheaf_ids *ids;
    char *const *names;
    bool (*wanted)(uint32_t column, uint64_t key, const void *data);
    const void *data;
    GHashTable *seen; /* hashes of spellings, which several files may have, or an older one twice */
} loading;

static void add_spelling(uint32_t column, sheaf_cell cell, void *data) {
    const loading *l = data;
    if (column >= l->ids->columns->len) return;
    uint64_t hash = 0;
    sheaf_id id = {.key = sheaf_cell_key_spelled(cell, sheaf_column_seed(l->names[column]), &hash)};
    if (!l->wanted(column, id.key, l->data) || !g_hash_table_add(l->seen, GSIZE_TO_POINTER(hash)))
        return;
    char *spelled = g_string_chunk_insert_len(l->ids->texts, cell.text, cell.length);
    g_autofree char *category = sheaf_cell_category(cell);
    bool same = g_str_equal(category, spelled);
    id.text = same ? spelled : g_string_chunk_insert(l->ids->texts, category);
    id.aliases = same ? NULL : g_slist_prepend(NULL, spelled);
    g_array_append_val((GArray *)l->ids->columns->pdata[column], id);
}

static gint by_text(gconstpointer x, gconstpointer y) {
    return strcmp(((const sheaf_id *)x)->text, ((const sheaf_id *)y)->text);
}

/* Each entry comes with one alias at most. */
static void merge_equal(GArray *column) {
    g_array_sort(column, by_text);
    sheaf_id *all = (void *)column->data;
    guint kept = 0;
    for (guint i = 0; i < column->len; i++) {
        GSList *alias = g_steal_pointer(&all[i].aliases);
        if (!kept || all[kept - 1].key != all[i].key) all[kept++] = all[i];
        all[kept - 1].aliases = g_slist_concat(alias, all[kept - 1].aliases);
    }
    g_array_set_size(column, kept);
}

sheaf_ids *sheaf_ids_load(const char *folder, char *const *columns,
                          bool (*wanted)(uint32_t column, uint64_t key, const void *data),
                          const void *data, GError **error) {
    g_autoptr(sheaf_ids) ids = g_new(sheaf_ids, 1);
    *ids = (sheaf_ids){g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
                       g_string_chunk_new(1 << 16)};
    for (char *const *name = columns; *name; name++) {
        GArray *column = g_array_new(false, false, sizeof(sheaf_id));
        g_array_set_clear_func(column, id_clear);
        g_ptr_array_add(ids->columns, column);
    }
    g_autofree char *parent = g_build_filename(folder, SHEAF_RUN_IDS, NULL);
    sheaf_storage_refresh(sheaf_disk(), parent);
    g_autoptr(GDir) dir = g_dir_open(parent, 0, NULL);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    guint64 checksum = 0;
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(parent, name, NULL);
        if (g_ascii_string_to_unsigned(name, 16, 0, G_MAXUINT64, &checksum, NULL) &&
            !sheaf_spellings_read(path, checksum, add_spelling,
                                  &(loading){ids, columns, wanted, data, seen}, error))
            return NULL;
    }
    for (guint i = 0; i < ids->columns->len; i++) merge_equal(ids->columns->pdata[i]);
    return g_steal_pointer(&ids);
}

void sheaf_ids_free(sheaf_ids *ids) {
    if (!ids) return;
    g_ptr_array_unref(ids->columns);
    g_string_chunk_free(ids->texts);
    g_free(ids);
}
