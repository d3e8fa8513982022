/* Finds a trained model's weights by the names that its user knows. */
#include "launch/export/export.h"

const char *sheaf_export_column(const sheaf_trained *model, uint32_t column) {
    uint32_t single = (uint32_t)model->job->model.categorical;
    return column < single ? model->job->rows.categorical[column]
                           : model->job->rows.multi_hot[column - single];
}

const sheaf_held *sheaf_export_table(const sheaf_trained *model, uint32_t column) {
    bool single = column < (uint32_t)model->job->model.categorical;
    return g_hash_table_lookup(model->variables->by_name,
                               single ? "embedding/table" : "bags/table");
}

static bool has_row(uint32_t column, uint64_t key, const void *model) {
    return sheaf_table_has(sheaf_export_table(model, column)->table, key);
}

sheaf_ids *sheaf_export_ids(const sheaf_trained *model, const char *folder, GError **error) {
    uint32_t count = (uint32_t)(model->job->model.categorical + model->job->model.multi_hot);
    g_autofree const char **columns = g_new0(const char *, count + 1);
    for (uint32_t i = 0; i < count; i++) columns[i] = sheaf_export_column(model, i);
    g_autoptr(sheaf_ids) ids =
        sheaf_ids_load(folder, (char *const *)columns, has_row, model, error);
    if (!ids) return NULL;
    size_t named = 0;
    for (uint32_t i = 0; i < count; i++) named += ((GArray *)ids->columns->pdata[i])->len;
    size_t rows = sheaf_variables_rows(model->variables);
    if (named >= rows) return g_steal_pointer(&ids);
    g_set_error(
        error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
        "%s lacks the text of %zu of its %zu ids; `sheaf train JOB --out %s --resume` reads it "
        "from the training files",
        folder, rows - named, rows, folder);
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
