#include "launch/run/id_text.h"

#include <inttypes.h>

#include "data/export/ids.h"
#include "ps/checkpoint.h"
#include "ps/saved_table.h"

static bool checksum_in(const char *path, guint64 *checksum) {
    g_autofree char *name = g_path_get_basename(path);
    return strlen(name) == 16 &&
           g_ascii_string_to_unsigned(name, 16, 0, G_MAXUINT64, checksum, NULL);
}

GPtrArray *sheaf_id_text_list(const char *run, GError **error) {
    g_autofree char *folder = g_build_filename(run, SHEAF_RUN_IDS, NULL);
    g_autoptr(GPtrArray) names = sheaf_storage_list(sheaf_disk(), folder, error);
    if (!names) return NULL;
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < names->len; i++)
        if (checksum_in(names->pdata[i], &(guint64){0}))
            g_ptr_array_add(paths, g_build_filename(folder, names->pdata[i], NULL));
    return paths;
}

static char *passing_path(const char *run) {
    return g_build_filename(run, SHEAF_RUN_BLOCKS, SHEAF_RUN_IDS, NULL);
}

sheaf_vocabulary *sheaf_id_text_begin(const char *run, GError **error) {
    g_autofree char *path = passing_path(run);
    return sheaf_vocabulary_new(path, error);
}

char *sheaf_id_text_keep(const char *run, sheaf_vocabulary *vocabulary, GError **error) {
    g_autofree char *path = passing_path(run);
    g_autofree char *folder = g_build_filename(run, SHEAF_RUN_IDS, NULL);
    bool is_first = !g_file_test(folder, G_FILE_TEST_IS_DIR);
    uint64_t checksum = 0;
    bool kept = sheaf_vocabulary_close(vocabulary, &checksum, error) &&
                sheaf_ids_keep(folder, path, checksum, error) &&
                sheaf_storage_sync(sheaf_disk(), folder, error) &&
                (!is_first || sheaf_storage_sync(sheaf_disk(), run, error));
    return kept ? g_strdup_printf("%s/%016" PRIx64, folder, checksum) : NULL;
}

static const sheaf_feature *feature_of_column(const sheaf_schema *schema, guint column) {
    return sheaf_schema_feature(schema, g_array_index(schema->id_features, int, column));
}

/* The feature of `to` that takes up the ids of `feature`: its namesake, or any other of its table
 * that spells ids as it does. NULL if there is none. */
static const sheaf_feature *heir_of(const sheaf_feature *feature, const sheaf_schema *to) {
    const sheaf_feature *heir = NULL;
    for (guint i = 0; i < to->id_features->len; i++) {
        const sheaf_feature *other = feature_of_column(to, i);
        if (other->seed != feature->seed || other->type->is_derived != feature->type->is_derived)
            continue;
        if (!heir || g_str_equal(other->name, feature->name)) heir = other;
    }
    return heir;
}

/* One spelling of an id, as a vocabulary has it. */
typedef struct {
    const sheaf_feature *feature;
    sheaf_cell cell;
    uint64_t key, spelling;
} spelled_id;

typedef struct {
    const sheaf_schema *schema;
    bool (*visit)(const spelled_id *id, void *data, GError **error);
    void *data;
    GError *failure;
} visitor;

static void visit_spelling(uint32_t column, sheaf_cell cell, void *data) {
    visitor *v = data;
    if (column >= v->schema->id_features->len || v->failure) return;
    const sheaf_feature *feature = feature_of_column(v->schema, column);
    sheaf_hashes hashes = sheaf_cell_hashes(cell, feature->seed, v->schema->rules);
    spelled_id id = {.feature = feature,
                     .cell = cell,
                     .key = sheaf_schema_key(v->schema, hashes.key),
                     .spelling = hashes.spelling};
    v->visit(&id, v->data, &v->failure);
}

static bool visit_all(const GPtrArray *paths, visitor v, GError **error) {
    for (guint i = 0; i < paths->len && !v.failure; i++) {
        SHEAF_WAITING_FOR(sheaf_disk(), paths->pdata[i]);
        guint64 checksum = 0;
        checksum_in(paths->pdata[i], &checksum);
        if (sheaf_vocabulary_read(paths->pdata[i], checksum, visit_spelling, &v, error)) continue;
        g_clear_error(&v.failure);
        return false;
    }
    if (v.failure) g_propagate_error(error, v.failure);
    return !v.failure;
}

static bool add_key(sheaf_key_map *keys, uint64_t key, GError **error) {
    enum { FIRST_SLOTS = 1 << 10 };
    if (sheaf_key_map_is_full(keys) &&
        !sheaf_key_map_resize(
            keys, (uint32_t)MIN(MAX(2 * (uint64_t)keys->capacity, FIRST_SLOTS), UINT32_MAX),
            "the ids of a table", error))
        return false;
    sheaf_key_slot *slot = sheaf_key_map_probe(keys, key, sheaf_mix(key));
    keys->used += !slot->value;
    *slot = (sheaf_key_slot){.key = key, .value = 1};
    return true;
}

typedef struct {
    const sheaf_id_rewrite *rewrite;
    const sheaf_feature **heirs; /* by column */
    /* By table, a GPtrArray of the sheaf_saved_tables that have rows for its ids; NULL if every id
     * has a row. */
    GPtrArray *saved;
    sheaf_key_map parts; /* the keys that the crosses which stay are made of */
    sheaf_vocabulary *result;
} copier;

static void add_saved_tables(const copier *c, const sheaf_checkpoint *checkpoint) {
    const sheaf_job *job = c->rewrite->from;
    for (guint i = 0; i < c->saved->len; i++) {
        const sheaf_id_table *table = sheaf_schema_table(job->schema, i);
        g_autofree char *name = g_strconcat(table->variable, "/" SHEAF_TABLE_NAME, NULL);
        if (!job->onnx)
            g_ptr_array_add(c->saved->pdata[i], sheaf_saved_table_new(checkpoint->shards, name));
        for (guint k = 0; job->onnx && k < job->onnx->initializers->len; k++) {
            const sheaf_initializer *one =
                &g_array_index(job->onnx->initializers, sheaf_initializer, k);
            if (!g_strcmp0(one->key_table, table->name))
                g_ptr_array_add(c->saved->pdata[i],
                                sheaf_saved_table_new(checkpoint->shards, one->proto->name));
        }
    }
}

/* The latest first. One that is pruned meanwhile or is damaged will not be exported, but without
 * the latest nothing is known. */
static bool open_saved_tables(copier *c, GError **error) {
    const sheaf_job *job = c->rewrite->from;
    if (!job->objective.evict_after && job->objective.admit_after <= 1) return true;
    sheaf_checkpoints all = *c->rewrite->checkpoints;
    g_autoptr(GArray) steps = sheaf_checkpoint_folders(&all, error);
    int64_t latest = 0;
    if (!steps || !sheaf_checkpoint_latest(&all, &latest, error)) return false;
    g_autoptr(sheaf_checkpoint) first = sheaf_checkpoint_open(&all, latest, NULL);
    if (!first) return true;
    c->saved = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (guint i = 0; i < job->schema->tables->len; i++)
        g_ptr_array_add(c->saved,
                        g_ptr_array_new_with_free_func((GDestroyNotify)sheaf_saved_table_free));
    add_saved_tables(c, first);
    all.known = first->shards;
    for (guint i = 0; i < steps->len; i++) {
        int64_t step = g_array_index(steps, int64_t, i);
        g_autoptr(sheaf_checkpoint) other =
            step < latest ? sheaf_checkpoint_open(&all, step, NULL) : NULL;
        if (other) add_saved_tables(c, other);
    }
    return true;
}

static bool has_row(const copier *c, const spelled_id *id) {
    const GPtrArray *tables = c->saved->pdata[id->feature->table_index];
    const void *row = NULL;
    for (guint i = 0; !row && i < tables->len; i++)
        sheaf_saved_table_find(tables->pdata[i], &id->key, 1, &row);
    return row;
}

static bool note_parts(const spelled_id *id, void *data, GError **error) {
    copier *c = data;
    if (!id->feature->type->is_derived || !has_row(c, id)) return true;
    g_autofree char *text = g_strndup(id->cell.text, id->cell.length);
    for (const char *part = text; (part = strchr(part, '+'));)
        if (!add_key(&c->parts, g_ascii_strtoull(++part, NULL, 16), error)) return false;
    return true;
}

/* Only an imported model has such a table, whose ids are just parts of crosses. */
static bool has_table_without_rows(const copier *c) {
    for (guint i = 0; c->saved && i < c->saved->len; i++)
        if (!((const GPtrArray *)c->saved->pdata[i])->len) return true;
    return false;
}

static bool copy_spelling(const spelled_id *id, void *data, GError **error) {
    const copier *c = data;
    const sheaf_feature *heir = c->heirs[id->feature->id_column];
    if (!heir || (c->saved && !has_row(c, id) && !sheaf_key_map_has(&c->parts, id->key)))
        return true;
    sheaf_spelling spelling = {.hash = id->spelling, .column = heir->id_column, .cell = id->cell};
    return sheaf_vocabulary_put(c->result, &spelling, error);
}

char *sheaf_id_text_rewrite(const sheaf_id_rewrite *rewrite, GError **error) {
    const sheaf_schema *schema = rewrite->from->schema;
    g_autofree const sheaf_feature **heirs =
        g_new0(const sheaf_feature *, schema->id_features->len + 1);
    for (guint i = 0; i < schema->id_features->len; i++) {
        const sheaf_feature *feature = feature_of_column(schema, i);
        if (!rewrite->tables_kept || rewrite->tables_kept[feature->table_index])
            heirs[i] = heir_of(feature, rewrite->to->schema);
    }
    g_autoptr(sheaf_vocabulary) result = sheaf_id_text_begin(rewrite->run, error);
    copier c = {.rewrite = rewrite, .heirs = heirs, .result = result};
    bool copied =
        result && open_saved_tables(&c, error) &&
        (!has_table_without_rows(&c) ||
         visit_all(rewrite->paths, (visitor){.schema = schema, .visit = note_parts, .data = &c},
                   error)) &&
        visit_all(rewrite->paths, (visitor){.schema = schema, .visit = copy_spelling, .data = &c},
                  error);
    g_clear_pointer(&c.saved, g_ptr_array_unref);
    sheaf_key_map_clear(&c.parts);
    return copied ? sheaf_id_text_keep(rewrite->run, result, error) : NULL;
}

typedef struct {
    const bool *chosen;
    sheaf_key_map *keys;
} collector;

static bool collect_key(const spelled_id *id, void *data, GError **error) {
    const collector *c = data;
    return !c->chosen[id->feature->table_index] || add_key(c->keys, id->key, error);
}

bool sheaf_id_text_keys(const char *run, const sheaf_schema *schema, const bool *chosen,
                        sheaf_key_map *keys, GError **error) {
    g_autoptr(GPtrArray) paths = sheaf_id_text_list(run, error);
    collector c = {.chosen = chosen, .keys = keys};
    return paths &&
           visit_all(paths, (visitor){.schema = schema, .visit = collect_key, .data = &c}, error);
}
