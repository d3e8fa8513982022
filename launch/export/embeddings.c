/* export --embeddings: a file of JSON lines for each table. */
#include <inttypes.h>
#include <limits.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/text.h"
#include "launch/export/export.h"
#include "launch/run/console.h"

#define EXTENSION ".jsonl"
#define ID_KEY "{\"id\": "
#define VECTOR_KEY ", \"vector\": ["
#define WEIGHT_KEY ", \"weight\": "

/* What one file holds. */
typedef struct {
    const char *name;
    const sheaf_held *table;
    int ids; /* the number of the schema's table that has their text; -1 if they are row numbers */
} listing;

static GArray *listings_of(const sheaf_trained *model) {
    GArray *listings = g_array_new(false, false, sizeof(listing));
    const sheaf_job *job = model->job;
    for (guint i = 0; !job->onnx && i < job->schema->tables->len; i++) {
        const sheaf_id_table *table = sheaf_schema_table(job->schema, i);
        listing next = {
            .name = table->name, .table = sheaf_scorer_table(model->scorer, table), .ids = (int)i};
        g_array_append_val(listings, next);
    }
    for (guint i = 0; job->onnx && i < job->onnx->initializers->len; i++) {
        const sheaf_initializer *entry =
            &g_array_index(job->onnx->initializers, sheaf_initializer, i);
        listing next = {.name = entry->proto->name,
                        .table = sheaf_export_variable(model, entry),
                        .ids = entry->key_table ? (int)sheaf_export_table_of(model, entry) : -1};
        if (next.table && next.table->table) g_array_append_val(listings, next);
    }
    return listings;
}

/* A name keeps its letters, and all that could lead out of the folder is escaped. One that is too
 * long for a file keeps its start, and a hash tells it from others that start so. */
static char *file_name_for(const char *name) {
    enum { KEPT_BYTES = 200 };
    g_autofree char *safe = g_uri_escape_string(name, " ", true);
    if (strlen(safe) + strlen(EXTENSION) <= NAME_MAX) return g_strconcat(safe, EXTENSION, NULL);
    char *end = g_utf8_find_prev_char(safe, safe + KEPT_BYTES + 1);
    end -= end[-1] == '%' ? 1 : end[-2] == '%' ? 2 : 0;
    char *short_name = g_strdup_printf("%.*s~%016" PRIx64 EXTENSION, (int)(end - safe), safe,
                                       (uint64_t)XXH3_64bits(name, strlen(name)));
    g_autofree char *quoted = sheaf_text_quote(name, strlen(name));
    g_autofree char *warning =
        g_strdup_printf("%s is too long for a file's name, so its file is %s", quoted, short_name);
    sheaf_warn(warning);
    return short_name;
}

/* The user named only the folder, so a file in it may be one of their own. */
static bool check_replaceable(const char *path, GError **error) {
    g_autoptr(FILE) file = sheaf_file_open(path, NULL);
    g_autofree char *line = NULL;
    if (!file || getline(&line, &(size_t){0}, file) < 0) return true;
    return (g_str_has_prefix(line, ID_KEY) &&
            (strstr(line, VECTOR_KEY) || strstr(line, WEIGHT_KEY))) ||
           sheaf_refuse(error, "%s: cannot write over a file that is no export of embeddings",
                        path);
}

GPtrArray *sheaf_export_embedding_files(const sheaf_trained *model, sheaf_staging *staging,
                                        const char *folder, GError **error) {
    g_autoptr(GArray) listings = listings_of(model);
    if (!(listings->len || sheaf_refuse(error, "the model has no embedding table")) ||
        !sheaf_staging_add_folder(staging, folder, error))
        return NULL;
    g_autoptr(GPtrArray) files = g_ptr_array_new();
    for (guint i = 0; i < listings->len; i++) {
        g_autofree char *name = file_name_for(g_array_index(listings, listing, i).name);
        g_autofree char *path = g_build_filename(folder, name, NULL);
        sheaf_staged *file = sheaf_staging_add(staging, path, error);
        if (!file || !check_replaceable(path, error)) return NULL;
        g_ptr_array_add(files, file);
    }
    return g_steal_pointer(&files);
}

/* A row has `dim` floats of vector, and may have a weight after them. Releases `id`. */
static void put_row(FILE *file, json_t *id, const sheaf_held *held, uint64_t key, size_t dim,
                    float *row) {
    sheaf_table_read(held->table, &key, 1, SHEAF_READ_TO_EVALUATE, row);
    fputs(ID_KEY, file);
    json_dumpf(id, file, JSON_ENCODE_ANY);
    json_decref(id);
    for (size_t i = 0; i < dim; i++)
        fprintf(file, "%s%.9g%s", i ? ", " : VECTOR_KEY, row[i], i + 1 == dim ? "]" : "");
    if (held->spec.width > dim) fprintf(file, WEIGHT_KEY "%.9g", row[dim]);
    fputs(sheaf_table_has(held->table, key) ? "}\n" : ", \"trained\": false}\n", file);
}

static void put_table(FILE *file, const sheaf_held *held, const sheaf_ids *all, guint table) {
    const GArray *ids = all->tables->pdata[table];
    g_autofree float *row = g_new(float, held->spec.width);
    for (guint i = 0; i < ids->len && !ferror(file); i++) {
        const sheaf_id *id = &g_array_index(ids, sheaf_id, i);
        if (!sheaf_table_has(held->table, id->key)) continue; /* only another parameter has it */
        g_autofree char *shown = sheaf_ids_show(all, id);
        put_row(file, json_string(shown), held, id->key, held->spec.random, row);
    }
}

/* Its ids are its rows' numbers. */
static void put_imported_table(FILE *file, const sheaf_held *held) {
    g_autofree float *row = g_new(float, held->spec.width);
    uint64_t rows = held->spec.initial_rows;
    uint64_t untrained = rows - sheaf_table_count(held->table).rows;
    g_autofree char *warning = g_strdup_printf(
        "table \"%s\": %" PRIu64 " of its %" PRIu64
        " rows are untrained; they have the model's first values, and \"trained\": false",
        held->spec.name, untrained, rows);
    if (untrained) sheaf_warn(warning);
    for (uint64_t i = 0; i < rows && !ferror(file); i++)
        put_row(file, json_integer((json_int_t)i), held, i, held->spec.width, row);
}

bool sheaf_export_embeddings(const sheaf_trained *model, const sheaf_ids *ids,
                             const GPtrArray *files, GError **error) {
    g_autoptr(GArray) listings = listings_of(model);
    for (guint i = 0; i < listings->len; i++) {
        const listing *next = &g_array_index(listings, listing, i);
        FILE *file = sheaf_staged_open(files->pdata[i], error);
        if (!file) return false;
        if (next->ids >= 0)
            put_table(file, next->table, ids, (guint)next->ids);
        else
            put_imported_table(file, next->table);
        if (!sheaf_staged_close(files->pdata[i], error)) return false;
    }
    return true;
}
