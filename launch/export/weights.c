/* Finds a trained model's weights by the names that its user knows. */
#include "launch/export/export.h"
#include "launch/run/folder.h"

static bool has_row(const sheaf_id_table *table, uint64_t key, const void *scorer) {
    return sheaf_table_has(sheaf_scorer_table(scorer, table)->table, key);
}

sheaf_ids *sheaf_export_ids(const sheaf_trained *model, const char *folder, GError **error) {
    g_autofree char *vocabularies = g_build_filename(folder, SHEAF_RUN_IDS, NULL);
    g_autoptr(sheaf_ids) ids =
        sheaf_ids_load(vocabularies, model->job->schema, has_row, model->scorer, error);
    if (!ids) return NULL;
    size_t rows = sheaf_variables_rows(model->scorer->variables);
    if (ids->count >= rows) return g_steal_pointer(&ids);
    g_set_error(
        error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
        "%s lacks the text of %zu of its %zu ids; `sheaf train JOB --out %s --resume` reads it "
        "from the training files",
        folder, rows - ids->count, rows, folder);
    return NULL;
}

void sheaf_export_initializer(const sheaf_initializer *initializer, float *weights,
                              void *variables) {
    const sheaf_held *held = g_hash_table_lookup(((const sheaf_variables *)variables)->by_name,
                                                 initializer->proto->name);
    if (!held || held->dense)
        memcpy(weights, held ? held->dense : initializer->value.data,
               sheaf_tensor_bytes(&initializer->value));
    for (uint64_t row = 0; held && held->table && row < held->spec.initial_rows; row++)
        sheaf_table_read(held->table, &row, 1, SHEAF_READ_TO_EVALUATE,
                         weights + row * held->spec.width);
}
