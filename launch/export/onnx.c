/* export --onnx */
#include "data/export/exporter.h"
#include "graph/onnx/export.h"
#include "graph/onnx/serving.h"
#include "launch/export/export.h"
#include "launch/run/console.h"

typedef struct {
    const sheaf_trained *model;
    const sheaf_ids *ids;
    sheaf_buffer rows;
} weight_source;

/* The ids of one of the schema's tables, if it lives in that variable; else NULL. */
static const GArray *ids_in(const weight_source *s, const sheaf_held *variable, guint table) {
    bool lives_there =
        sheaf_scorer_table(s->model->scorer, sheaf_schema_table(s->ids->schema, table)) == variable;
    return lives_there ? s->ids->tables->pdata[table] : NULL;
}

static sheaf_tensor weights_of(const sheaf_node *variable, void *data) {
    weight_source *s = data;
    const sheaf_held *held =
        g_hash_table_lookup(s->model->scorer->variables->by_name, variable->name);
    if (held->dense) return sheaf_tensor_of(variable->types[0], held->dense);
    size_t width = held->spec.width;
    int64_t count = 1;
    for (guint table = 0; table < s->ids->tables->len; table++)
        count += ids_in(s, held, table) ? ids_in(s, held, table)->len : 0;
    float *rows = sheaf_buffer_reserve(&s->rows, (size_t)count * width * sizeof *rows);
    memset(rows, 0, width * sizeof *rows);
    for (guint table = 0; table < s->ids->tables->len; table++) {
        const GArray *ids = ids_in(s, held, table);
        for (guint i = 0; ids && i < ids->len; i++) {
            const sheaf_id *id = &g_array_index(ids, sheaf_id, i);
            sheaf_table_read(held->table, &id->key, 1, SHEAF_READ_TO_EVALUATE,
                             rows + (size_t)id->row * width);
        }
    }
    return sheaf_tensor_of(SHEAF_TYPE(SHEAF_F32, count, (int64_t)width), rows);
}

/* Adds underscores to `stem` until no input has that name, or with `as_prefix`, starts with it. */
static char *unused_name(const sheaf_schema *schema, const char *stem, bool as_prefix) {
    GString *name = g_string_new(stem);
    for (guint i = 0; i < schema->features->len;) {
        const sheaf_feature *feature = sheaf_schema_feature(schema, i++);
        const char *column = feature->tensor ? NULL : sheaf_feature_column(feature);
        if (!column ||
            !(as_prefix ? g_str_has_prefix(column, name->str) : g_str_equal(column, name->str)))
            continue;
        g_string_append_c(name, '_');
        i = 0;
    }
    return g_string_free(name, false);
}

static bool export_built_in(const sheaf_trained *model, const sheaf_ids *ids, sheaf_staged *output,
                            GError **error) {
    const sheaf_job *job = model->job;
    g_autofree char *prefix = unused_name(job->schema, "sheaf/", true);
    g_autofree char *name = unused_name(job->schema, "prediction", false);
    g_autoptr(sheaf_writer) w = sheaf_writer_new(prefix);
    sheaf_exporter exporter = {.writer = w,
                               .schema = job->schema,
                               .scales = model->scorer->scales,
                               .ids = ids,
                               .format = job->data.files.format};
    g_autoptr(GHashTable) inputs = sheaf_exporter_write(&exporter, error);
    weight_source source = {.model = model, .ids = ids};
    sheaf_serving serving = {
        .options = &job->model, .inputs = inputs, .weights = weights_of, .data = &source};
    const char *raw = inputs ? sheaf_serving_write(w, &serving, error) : NULL;
    sheaf_buffer_clear(&source.rows);
    if (!raw) return false;
    const char *op = job->objective.head.loss->onnx_prediction;
    sheaf_write_output(w, name, op ? SHEAF_WRITE(w, op, raw) : raw);
    return sheaf_onnx_save(w->model, output, error);
}

bool sheaf_export_onnx(const sheaf_trained *model, const sheaf_ids *ids, sheaf_staged *output,
                       GError **error) {
    if (ids) return export_built_in(model, ids, output, error);
    if (model->job->data.numeric_transform != SHEAF_TRANSFORM_NONE)
        sheaf_warn("the exported graph takes its numerics after data.numeric_transform");
    return sheaf_onnx_export(model->job->onnx, output, sheaf_export_initializer,
                             model->scorer->variables, error);
}
