/* export --embeddings: a file of JSON lines for each column of ids, or for each imported table. */
#include <inttypes.h>

#include "graph/base/file.h"
#include "launch/export/export.h"

/* A name keeps its letters, and all that could lead out of the folder is escaped. */
static char *path_for(const char *folder, const char *name) {
    g_autofree char *safe = g_uri_escape_string(name, " ", true);
    return g_strconcat(folder, "/", safe, ".jsonl", NULL);
}

/* A row has `dim` floats of vector, and may have a weight after them. Releases `id`. */
static void put_row(FILE *file, json_t *id, const float *row, size_t dim, size_t width) {
    fputs("{\"id\": ", file);
    json_dumpf(id, file, JSON_ENCODE_ANY);
    json_decref(id);
    for (size_t i = 0; i < dim; i++)
        fprintf(file, "%s%.9g%s", i ? ", " : ", \"vector\": [", row[i], i + 1 == dim ? "]" : "");
    if (width > dim) fprintf(file, ", \"weight\": %.9g", row[dim]);
    fputs("}\n", file);
}

/* Without `ids`, the table is imported and its ids are its rows' numbers. */
static bool save(const char *folder, const char *name, const sheaf_held *held, const GArray *ids,
                 GError **error) {
    g_autofree char *path = path_for(folder, name);
    FILE *file = sheaf_file_create(path, error);
    if (!file) return false;
    size_t width = held->spec.width;
    g_autofree float *row = g_new(float, width);
    for (uint64_t i = 0; i < (ids ? ids->len : held->spec.initial_rows); i++) {
        const sheaf_id *id = ids ? &g_array_index(ids, sheaf_id, i) : NULL;
        sheaf_table_read(held->table, id ? &id->key : &i, 1, SHEAF_READ_TO_EVALUATE, row);
        put_row(file, id ? json_string(id->text) : json_integer((json_int_t)i), row,
                id ? held->spec.random : width, width);
    }
    return sheaf_file_close(file, path, error);
}

bool sheaf_export_embeddings(const sheaf_trained *model, const sheaf_ids *ids, const char *folder,
                             GError **error) {
    const GPtrArray *all = model->variables->held;
    bool any = false;
    for (guint i = 0; i < all->len; i++) any |= ((sheaf_held *)all->pdata[i])->table != NULL;
    if (!any) return sheaf_refuse(error, "the model has no embedding table");
    bool saved = sheaf_folder_make(folder, error);
    for (uint32_t i = 0; saved && ids && i < ids->columns->len; i++)
        saved = save(folder, sheaf_export_column(model, i), sheaf_export_table(model, i),
                     ids->columns->pdata[i], error);
    for (guint i = 0; saved && !ids && i < all->len; i++) {
        const sheaf_held *held = all->pdata[i];
        if (held->table) saved = save(folder, held->spec.name, held, NULL, error);
    }
    return saved;
}
