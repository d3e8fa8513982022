#include "launch/run/id_text.h"

#include <inttypes.h>

#include "data/export/ids.h"
#include "launch/run/folder.h"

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

typedef struct {
    const sheaf_schema *schema;
    const sheaf_feature **heirs; /* by column */
    sheaf_vocabulary *result;
    GError *failure;
} copier;

static void copy_spelling(uint32_t column, sheaf_cell cell, void *data) {
    copier *c = data;
    const sheaf_feature *heir = column < c->schema->id_features->len ? c->heirs[column] : NULL;
    if (!heir || c->failure) return;
    sheaf_hashes hashes = sheaf_cell_hashes(cell, heir->seed, c->schema->rules);
    sheaf_spelling spelling = {.hash = hashes.spelling, .column = heir->id_column, .cell = cell};
    sheaf_vocabulary_put(c->result, &spelling, &c->failure);
}

static bool read_all(const GPtrArray *paths, void (*visit)(uint32_t, sheaf_cell, void *),
                     void *data, GError **error) {
    for (guint i = 0; i < paths->len; i++) {
        SHEAF_WAITING_FOR(sheaf_disk(), paths->pdata[i]);
        guint64 checksum = 0;
        checksum_in(paths->pdata[i], &checksum);
        if (!sheaf_vocabulary_read(paths->pdata[i], checksum, visit, data, error)) return false;
    }
    return true;
}

char *sheaf_id_text_rewrite(const sheaf_id_rewrite *rewrite, GError **error) {
    const sheaf_schema *schema = rewrite->from->schema;
    g_autofree const sheaf_feature **heirs =
        g_new(const sheaf_feature *, schema->id_features->len + 1);
    for (guint i = 0; i < schema->id_features->len; i++)
        heirs[i] = heir_of(feature_of_column(schema, i), rewrite->to->schema);
    g_autoptr(sheaf_vocabulary) result = sheaf_id_text_begin(rewrite->run, error);
    copier c = {.schema = schema, .heirs = heirs, .result = result};
    bool read = result && read_all(rewrite->paths, copy_spelling, &c, error);
    g_autoptr(GError) failure = c.failure;
    if (read && failure) g_propagate_error(error, g_error_copy(failure));
    return read && !failure ? sheaf_id_text_keep(rewrite->run, result, error) : NULL;
}
