/* export --embeddings: a file of JSON lines for each table. */
#include <inttypes.h>
#include <limits.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/pool.h"
#include "base/text.h"
#include "launch/export/export.h"
#include "launch/run/console.h"

#define EXTENSION ".jsonl"
#define ID_KEY "{\"id\": "
#define VECTOR_KEY ", \"vector\": ["
#define WEIGHT_KEY ", \"weight\": "
#define DROPPED_KEY ", \"dropped\": true"

enum { CHUNK_IDS = 4096 }; /* whose lines are made together, on all threads */

/* What one file holds. */
typedef struct {
    const char *name;
    const sheaf_held *table;
    const sheaf_held *earlier; /* that table at the step whose rows are left out, or NULL */
    sheaf_staged *output;
    FILE *file;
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
            (strstr(line, VECTOR_KEY) || strstr(line, WEIGHT_KEY) || strstr(line, DROPPED_KEY))) ||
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

typedef enum { NO_LINE, ROW_LINE, DROPPED_LINE } line_kind;

/* Leaves the key's weights at the start of `scratch`, unless it says that they are dropped. */
static line_kind line_for(const listing *l, uint64_t key, sheaf_buffer *scratch) {
    size_t width = l->table->spec.width;
    float *row = sheaf_buffer_reserve(scratch, 2 * width * sizeof *row);
    bool numbered = l->ids < 0; /* and so it has every row */
    bool had = l->earlier && (numbered || sheaf_table_has(l->earlier->table, key));
    if (!numbered && !sheaf_table_has(l->table->table, key)) return had ? DROPPED_LINE : NO_LINE;
    sheaf_table_read(l->table->table, &key, 1, SHEAF_READ_TO_EVALUATE, row);
    if (!had) return ROW_LINE;
    sheaf_table_read(l->earlier->table, &key, 1, SHEAF_READ_TO_EVALUATE, row + width);
    return memcmp((void *)row, (void *)(row + width), width * sizeof *row) ? ROW_LINE : NO_LINE;
}

typedef struct {
    const sheaf_trained *model;
    GArray *listings;
    GPtrArray *by_table; /* for each of the schema's tables, its listings */
    sheaf_ids *parts;    /* the ids that crosses are made of */
    sheaf_pool *pool;
    sheaf_buffer scratch;
    size_t named; /* the lines so far whose id is text */
    /* The chunk at hand. */
    const listing *listing;
    sheaf_id ids[CHUNK_IDS];
    GString *lines[CHUNK_IDS];
    size_t count;
} writing;

static void writing_free(writing *w) {
    g_array_unref(w->listings);
    g_ptr_array_unref(w->by_table);
    sheaf_ids_free(w->parts);
    sheaf_pool_free(w->pool);
    sheaf_buffer_clear(&w->scratch);
    for (size_t i = 0; i < CHUNK_IDS; i++) g_string_free(w->lines[i], true);
    g_free(w);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(writing, writing_free)

static writing *writing_new(const sheaf_trained *model, const sheaf_trained *earlier,
                            const GPtrArray *files) {
    writing *w = g_new0(writing, 1);
    w->model = model;
    w->listings = listings_of(model);
    w->by_table = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    w->pool = sheaf_pool_new(model->scorer->options.threads);
    for (size_t i = 0; i < CHUNK_IDS; i++) w->lines[i] = g_string_new(NULL);
    for (guint i = 0; i < model->job->schema->tables->len; i++)
        g_ptr_array_add(w->by_table, g_ptr_array_new());
    for (guint i = 0; i < w->listings->len; i++) {
        listing *l = &g_array_index(w->listings, listing, i);
        l->output = files->pdata[i];
        if (earlier)
            l->earlier =
                g_hash_table_lookup(earlier->scorer->variables->by_name, l->table->spec.name);
        if (l->ids >= 0) g_ptr_array_add(w->by_table->pdata[l->ids], l);
    }
    return w;
}

static char *id_as_json(const writing *w, const sheaf_id *id) {
    if (!id->text) return g_strdup_printf("%" PRIu64, id->key);
    g_autofree char *shown = w->parts ? sheaf_ids_show(w->parts, id) : NULL;
    json_auto_t *text = json_string(shown ?: id->text);
    return json_dumps(text, JSON_ENCODE_ANY);
}

static void append_number(GString *line, const char *before, float value) {
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    g_string_append(g_string_append(line, before),
                    g_ascii_formatd(digits, sizeof digits, "%.9g", value));
}

/* A built-in model's row has its vector, and may have a weight after that. */
static void append_row(GString *line, const listing *l, uint64_t key, const float *row) {
    const sheaf_variable_spec *spec = &l->table->spec;
    size_t dim = l->ids < 0 ? spec->width : spec->random;
    for (size_t i = 0; i < dim; i++) append_number(line, i ? ", " : VECTOR_KEY, row[i]);
    if (dim) g_string_append_c(line, ']');
    if (spec->width > dim) append_number(line, WEIGHT_KEY, row[dim]);
    if (l->ids < 0 && !sheaf_table_has(l->table->table, key))
        g_string_append(line, ", \"trained\": false");
}

static void make_lines(const void *data, size_t from, size_t to, sheaf_buffer *scratch) {
    const writing *w = data;
    for (size_t i = from; i < to; i++) {
        GString *line = g_string_truncate(w->lines[i], 0);
        line_kind kind = line_for(w->listing, w->ids[i].key, scratch);
        if (kind == NO_LINE) continue;
        g_autofree char *id = id_as_json(w, &w->ids[i]);
        g_string_append(g_string_append(line, ID_KEY), id);
        if (kind == ROW_LINE) append_row(line, w->listing, w->ids[i].key, scratch->data);
        g_string_append(line, kind == ROW_LINE ? "}\n" : DROPPED_KEY "}\n");
    }
}

static void put_chunk(writing *w, const listing *l) {
    enum { GRAIN = 256 };
    if (ferror(l->file)) return;
    w->listing = l;
    sheaf_pool_share(w->pool, w->count, GRAIN, make_lines, w, &w->scratch);
    for (size_t i = 0; i < w->count; i++) {
        fwrite(w->lines[i]->str, 1, w->lines[i]->len, l->file);
        w->named += w->lines[i]->len && w->ids[i].text;
    }
}

static bool put_numbered_table(writing *w, listing *l, GError **error) {
    uint64_t rows = l->table->spec.initial_rows;
    uint64_t untrained = rows - sheaf_table_count(l->table->table).rows;
    g_autofree char *warning = g_strdup_printf(
        "table \"%s\": %" PRIu64 " of its %" PRIu64
        " rows are untrained; they have the model's first values, and \"trained\": false",
        l->table->spec.name, untrained, rows);
    if (untrained && !l->earlier) sheaf_warn(warning);
    l->file = sheaf_staged_open(l->output, error);
    if (!l->file) return false;
    for (uint64_t row = 0; row < rows;) {
        for (w->count = 0; w->count < CHUNK_IDS && row < rows; w->count++)
            w->ids[w->count] = (sheaf_id){.key = row++};
        put_chunk(w, l);
    }
    return sheaf_staged_close(l->output, error);
}

/* Writes the files of all the parameters that share the table's ids. */
static bool put_table(writing *w, sheaf_id_stream *stream, guint table, GError **error) {
    const GPtrArray *sharing = w->by_table->pdata[table];
    listing *const *all = (listing **)sharing->pdata;
    for (guint i = 0; i < sharing->len; i++) {
        all[i]->file = sheaf_staged_open(all[i]->output, error);
        if (!all[i]->file) return false;
    }
    do {
        w->count = 0;
        while (w->count < CHUNK_IDS && sheaf_id_stream_next(stream, table, &w->ids[w->count]))
            g_slist_free(w->ids[w->count++].aliases);
        for (guint i = 0; i < sharing->len; i++) put_chunk(w, all[i]);
    } while (w->count);
    for (guint i = 0; i < sharing->len; i++)
        if (!sheaf_staged_close(all[i]->output, error)) return false;
    return true;
}

static bool has_line(int table, uint64_t key, const void *data) {
    writing *w = (writing *)data;
    const GPtrArray *sharing = w->by_table->pdata[table];
    for (guint i = 0; i < sharing->len; i++)
        if (line_for(sharing->pdata[i], key, &w->scratch) != NO_LINE) return true;
    return false;
}

/* The lines that ids with text should have had. Several tables may share a variable. */
static size_t count_lines(writing *w) {
    g_autoptr(GHashTable) counted = g_hash_table_new(NULL, NULL);
    size_t lines = 0;
    for (guint i = 0; i < w->listings->len; i++) {
        const listing *l = &g_array_index(w->listings, listing, i);
        if (l->ids < 0 || !g_hash_table_add(counted, (void *)l->table)) continue;
        sheaf_table_entry e;
        for (sheaf_table_cursor at = {0}; sheaf_table_next(l->table->table, &at, &e);)
            lines += !l->earlier || line_for(l, e.key, &w->scratch) == ROW_LINE;
        for (sheaf_table_cursor at = {0};
             l->earlier && sheaf_table_next(l->earlier->table, &at, &e);)
            lines += !sheaf_table_has(l->table->table, e.key);
    }
    return lines;
}

static bool is_chosen(int table, uint64_t key G_GNUC_UNUSED, const void *chosen) {
    return ((const bool *)chosen)[table];
}

static bool load_parts(writing *w, const char *vocabularies, GError **error) {
    const sheaf_schema *schema = w->model->job->schema;
    g_autofree bool *has_parts = g_new0(bool, schema->tables->len + 1);
    bool any = false;
    for (guint i = 0; i < schema->features->len; i++)
        for (GStrv name = sheaf_schema_feature(schema, i)->of; name && *name; name++)
            any = has_parts[sheaf_schema_find(schema, *name)->table_index] = true;
    sheaf_id_filter parts = {.holds = is_chosen, .data = has_parts};
    if (any) w->parts = sheaf_ids_load(vocabularies, schema, parts, error);
    return w->parts || !any;
}

bool sheaf_export_embeddings(const sheaf_trained *model, const sheaf_trained *earlier,
                             const GPtrArray *files, GError **error) {
    g_autoptr(writing) w = writing_new(model, earlier, files);
    for (guint i = 0; i < w->listings->len; i++) {
        listing *l = &g_array_index(w->listings, listing, i);
        if (l->ids < 0 && !put_numbered_table(w, l, error)) return false;
    }
    if (!sheaf_job_has_vocabulary(model->job)) return true;
    g_autofree char *vocabularies = sheaf_export_vocabularies(model);
    if (!load_parts(w, vocabularies, error)) return false;
    g_autoptr(sheaf_id_stream) stream = sheaf_id_stream_open(
        vocabularies, model->job->schema, (sheaf_id_filter){.holds = has_line, .data = w}, error);
    if (!stream) return false;
    for (guint table = 0; table < w->by_table->len; table++)
        if (!put_table(w, stream, table, error)) return false;
    return sheaf_export_check_named(model, count_lines(w), w->named, error);
}
