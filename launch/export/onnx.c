/* export --onnx */
#include "graph/onnx/export.h"
#include "graph/onnx/serving.h"
#include "launch/export/export.h"
#include "launch/run/console.h"
#include "launch/run/dataset.h"

typedef struct {
    const sheaf_trained *model;
    const sheaf_ids *ids;
    GStringChunk *texts; /* spellings that `ids` lacks */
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

static void add_text(sheaf_served_column *column, const char *text, int64_t row) {
    g_ptr_array_add(column->texts, (char *)text);
    g_array_append_val(column->rows, row);
}

/* ONNX cannot compose accents, so an id is also listed with them taken apart. */
static void add_spellings(sheaf_served_column *column, const sheaf_id *id, int64_t row,
                          GStringChunk *texts) {
    add_text(column, id->text, row);
    for (const GSList *alias = id->aliases; alias; alias = alias->next)
        add_text(column, alias->data, row);
    g_autofree char *decomposed =
        g_str_is_ascii(id->text) ? NULL : g_utf8_normalize(id->text, -1, G_NORMALIZE_NFD);
    if (decomposed && !g_str_equal(decomposed, id->text) &&
        !g_slist_find_custom(id->aliases, decomposed, (GCompareFunc)strcmp))
        add_text(column, g_string_chunk_insert(texts, decomposed), row);
}

/* The column's ids have the rows from `row` on. */
static sheaf_served_column column_of(const source *s, uint32_t index, int64_t row) {
    const sheaf_job *job = s->model->job;
    int list = (int)index - job->model.categorical;
    sheaf_served_column column = {sheaf_export_column(s->model, index),
                                  list < 0 || job->model.valued ? NULL : job->rows.separators[list],
                                  g_ptr_array_new(), g_array_new(false, false, sizeof(int64_t))};
    const GArray *ids = s->ids->columns->pdata[index];
    for (guint i = 0; i < ids->len; i++)
        add_spellings(&column, &g_array_index(ids, sheaf_id, i), row + i, s->texts);
    return column;
}

static bool export_built_in(const sheaf_trained *model, const sheaf_ids *ids, sheaf_staged *output,
                            GError **error) {
    const sheaf_job *job = model->job;
    g_autofree double *standard = NULL;
    if (!sheaf_dataset_standard(job, model->details, &standard, error)) return false;
    g_autoptr(GStringChunk) texts = g_string_chunk_new(4096);
    source s = {.model = model, .ids = ids, .texts = texts};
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
                             .prediction_op = job->objective.head.loss->onnx_prediction,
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
