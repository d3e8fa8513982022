/* export --onnx */
#include "graph/onnx/export.h"
#include "graph/onnx/serving.h"
#include "launch/export/export.h"
#include "launch/run/console.h"
#include "launch/run/dataset.h"

typedef struct {
    const sheaf_trained *model;
    const sheaf_ids *ids;
    sheaf_buffer rows;
} source;

static GArray *ids_in(const source *s, const sheaf_held *table, uint32_t column) {
    return sheaf_export_table(s->model, column) == table ? s->ids->columns->pdata[column] : NULL;
}

/* A table has a row of zeros, and then the ids of each of its columns in turn. */
static int64_t rows_in(const source *s, const sheaf_held *table) {
    int64_t rows = 1;
    for (uint32_t i = 0; i < s->ids->columns->len; i++)
        rows += ids_in(s, table, i) ? ids_in(s, table, i)->len : 0;
    return rows;
}

static sheaf_tensor weights_of(const sheaf_node *variable, void *data) {
    source *s = data;
    const sheaf_held *held = g_hash_table_lookup(s->model->variables->by_name, variable->name);
    if (held->dense) return sheaf_tensor_of(variable->types[0], held->dense);
    size_t width = held->spec.width;
    int64_t count = rows_in(s, held);
    float *row = sheaf_buffer_reserve(&s->rows, (size_t)count * width * sizeof *row);
    memset(row, 0, width * sizeof *row);
    for (uint32_t column = 0; column < s->ids->columns->len; column++) {
        const GArray *ids = ids_in(s, held, column);
        for (guint i = 0; ids && i < ids->len; i++)
            sheaf_table_read(held->table, &g_array_index(ids, sheaf_id, i).key, 1,
                             SHEAF_READ_TO_EVALUATE, row += width);
    }
    return sheaf_tensor_of(SHEAF_TYPE(SHEAF_F32, count, (int64_t)width), s->rows.data);
}

/* The column's ids have the rows from `row` on. */
static sheaf_served_column column_of(const source *s, uint32_t index, int64_t row) {
    const sheaf_job *job = s->model->job;
    int list = (int)index - job->model.categorical;
    sheaf_served_column column = {sheaf_export_column(s->model, index),
                                  list < 0 || job->model.valued ? NULL : job->rows.separators[list],
                                  g_ptr_array_new(), g_array_new(false, false, sizeof(int64_t))};
    const GArray *ids = s->ids->columns->pdata[index];
    for (guint i = 0; i < ids->len; i++, row++) {
        const sheaf_id *id = &g_array_index(ids, sheaf_id, i);
        for (const GSList *text = &(GSList){(char *)id->text, id->aliases}; text;
             text = text->next) {
            g_ptr_array_add(column.texts, text->data);
            g_array_append_val(column.rows, row);
        }
    }
    return column;
}

static bool export_built_in(const sheaf_trained *model, const sheaf_ids *ids, sheaf_staged *output,
                            GError **error) {
    const sheaf_job *job = model->job;
    g_autofree double *standard = NULL;
    if (!sheaf_dataset_standard(job, model->details, &standard, error)) return false;
    source s = {model, ids, {0}};
    g_autofree sheaf_served_column *columns = g_new(sheaf_served_column, ids->columns->len + 1);
    int64_t row = 1;
    for (uint32_t i = 0; i < ids->columns->len; i++) {
        if (i && sheaf_export_table(model, i) != sheaf_export_table(model, i - 1)) row = 1;
        columns[i] = column_of(&s, i, row);
        row += ((const GArray *)ids->columns->pdata[i])->len;
    }
    sheaf_serving serving = {.options = &job->model,
                             .columns = columns,
                             .numerics = job->rows.numeric,
                             .log1p = job->rows.numeric_transform == SHEAF_TRANSFORM_LOG1P,
                             .standard = standard,
                             .sigmoid = job->objective.loss == SHEAF_LOSS_BCE,
                             .weights = weights_of,
                             .data = &s};
    bool saved = sheaf_serving_save(&serving, output, error);
    for (uint32_t i = 0; i < ids->columns->len; i++) {
        g_ptr_array_unref(columns[i].texts);
        g_array_unref(columns[i].rows);
    }
    sheaf_buffer_clear(&s.rows);
    return saved;
}

bool sheaf_export_onnx(const sheaf_trained *model, const sheaf_ids *ids, sheaf_staged *output,
                       GError **error) {
    if (ids) return export_built_in(model, ids, output, error);
    if (model->job->rows.numeric_transform != SHEAF_TRANSFORM_NONE)
        sheaf_warn("the exported graph takes its numerics after data.numeric_transform");
    return sheaf_onnx_export(model->job->onnx, output, sheaf_export_initializer, model->variables,
                             error);
}
