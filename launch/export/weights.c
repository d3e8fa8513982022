/* Finds a trained model's weights by the names that its user knows. */
#include "launch/export/export.h"
#include "launch/run/folder.h"

const sheaf_held *sheaf_export_variable(const sheaf_trained *model,
                                        const sheaf_initializer *initializer) {
    return g_hash_table_lookup(model->scorer->variables->by_name, initializer->proto->name);
}

guint sheaf_export_table_of(const sheaf_trained *model, const sheaf_initializer *growing) {
    guint table = 0;
    while (!g_str_equal(sheaf_schema_table(model->job->schema, table)->name, growing->key_table))
        table++;
    return table;
}

/* For each of the schema's tables, the variables that have rows for its ids. */
static GPtrArray *variables_by_table(const sheaf_trained *model) {
    const sheaf_job *job = model->job;
    GPtrArray *all = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (guint i = 0; i < job->schema->tables->len; i++) {
        g_ptr_array_add(all, g_ptr_array_new());
        if (!job->onnx)
            g_ptr_array_add(all->pdata[i], (void *)sheaf_scorer_table(
                                               model->scorer, sheaf_schema_table(job->schema, i)));
    }
    for (guint i = 0; job->onnx && i < job->onnx->initializers->len; i++) {
        const sheaf_initializer *entry =
            &g_array_index(job->onnx->initializers, sheaf_initializer, i);
        if (entry->key_table)
            g_ptr_array_add(all->pdata[sheaf_export_table_of(model, entry)],
                            (void *)sheaf_export_variable(model, entry));
    }
    return all;
}

static size_t rows_for(const GPtrArray *variables, uint64_t key) {
    size_t rows = 0;
    for (guint i = 0; i < variables->len; i++)
        rows += sheaf_table_has(((const sheaf_held *)variables->pdata[i])->table, key);
    return rows;
}

/* A table without a variable is only a part of crosses, which need all its ids. */
static bool is_needed(int table, uint64_t key, const void *by_table) {
    const GPtrArray *variables = ((const GPtrArray *)by_table)->pdata[table];
    return !variables->len || rows_for(variables, key);
}

static size_t count_keyed_rows(const sheaf_variables *variables) {
    size_t rows = 0;
    for (guint i = 0; i < variables->held->len; i++) {
        const sheaf_held *held = variables->held->pdata[i];
        if (held->table && !held->spec.initial) rows += sheaf_table_count(held->table).rows;
    }
    return rows;
}

char *sheaf_export_vocabularies(const sheaf_trained *model) {
    return g_build_filename(model->folder, SHEAF_RUN_IDS, NULL);
}

bool sheaf_export_check_named(const sheaf_trained *model, size_t rows, size_t named,
                              GError **error) {
    return named >= rows ||
           sheaf_refuse(error,
                        "%s lacks the text of %zu of its %zu ids; `sheaf train JOB --out %s "
                        "--resume` reads it from the training files",
                        model->folder, rows - named, rows, model->folder);
}

sheaf_ids *sheaf_export_ids(const sheaf_trained *model, GError **error) {
    g_autofree char *vocabularies = sheaf_export_vocabularies(model);
    g_autoptr(GPtrArray) by_table = variables_by_table(model);
    sheaf_id_filter needed = {.holds = is_needed, .data = by_table};
    g_autoptr(sheaf_ids) ids = sheaf_ids_load(vocabularies, model->job->schema, needed, error);
    if (!ids) return NULL;
    size_t named = 0;
    for (guint i = 0; i < ids->tables->len; i++) {
        const GArray *table = ids->tables->pdata[i];
        for (guint k = 0; k < table->len; k++)
            named += rows_for(by_table->pdata[i], g_array_index(table, sheaf_id, k).key);
    }
    size_t rows = count_keyed_rows(model->scorer->variables);
    return sheaf_export_check_named(model, rows, named, error) ? g_steal_pointer(&ids) : NULL;
}

sheaf_tensor sheaf_export_initializer(const sheaf_trained *model,
                                      const sheaf_initializer *initializer) {
    const sheaf_held *held = sheaf_export_variable(model, initializer);
    float *weights = g_new(float, initializer->value.count);
    if (!held || held->dense)
        memcpy(weights, held ? held->dense : initializer->value.data,
               sheaf_tensor_bytes(&initializer->value));
    for (uint64_t row = 0; held && held->table && row < held->spec.initial_rows; row++)
        sheaf_table_read(held->table, &row, 1, SHEAF_READ_TO_EVALUATE,
                         weights + row * held->spec.width);
    return sheaf_tensor_of(initializer->value.type, weights);
}
