/* export --onnx */
#include "data/export/exporter.h"
#include "data/formats/libsvm.h"
#include "graph/onnx/export.h"
#include "graph/onnx/graft.h"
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

static void read_rows(const sheaf_held *held, const GArray *ids, float *rows) {
    for (guint i = 0; ids && i < ids->len; i++) {
        const sheaf_id *id = &g_array_index(ids, sheaf_id, i);
        sheaf_table_read(held->table, &id->key, 1, SHEAF_READ_TO_EVALUATE,
                         rows + (size_t)id->row * held->spec.width);
    }
}

static sheaf_tensor imported_weights_of(const sheaf_initializer *initializer, void *data) {
    const weight_source *s = data;
    if (!initializer->key_table) return sheaf_export_initializer(s->model, initializer);
    const GArray *ids = s->ids->tables->pdata[sheaf_export_table_of(s->model, initializer)];
    sheaf_type type = initializer->value.type;
    type.dims[0] = SHEAF_UNSEEN_ROW + 1 + ids->len;
    sheaf_tensor rows = sheaf_tensor_of(type, g_new0(float, (size_t)sheaf_type_count(&type)));
    read_rows(sheaf_export_variable(s->model, initializer), ids, rows.data);
    return rows;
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
    for (guint table = 0; table < s->ids->tables->len; table++)
        read_rows(held, ids_in(s, held, table), rows);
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

/* These two write the model behind its `inputs`, and give its raw output or NULL. */
static const char *write_built_in(sheaf_writer *w, weight_source *source, GHashTable *inputs,
                                  GError **error) {
    sheaf_serving serving = {.options = &source->model->job->model,
                             .inputs = inputs,
                             .weights = weights_of,
                             .data = source};
    const char *raw = sheaf_serving_write(w, &serving, error);
    sheaf_buffer_clear(&source->rows);
    return raw;
}

static const char *write_imported(sheaf_writer *w, weight_source *source, GHashTable *inputs,
                                  GError **error) {
    sheaf_onnx_model *onnx = source->model->job->onnx;
    g_autoptr(GHashTable) own_inputs =
        sheaf_onnx_model_write_inputs(onnx, w, g_hash_table_lookup(inputs, SHEAF_INPUT_IDS),
                                      g_hash_table_lookup(inputs, SHEAF_INPUT_NUMERICS));
    if (!sheaf_onnx_put_weights(onnx, imported_weights_of, source, error)) return NULL;
    g_autofree const char **outputs = sheaf_graft(w, onnx->file, own_inputs, error);
    return outputs ? sheaf_onnx_heads_write(onnx->heads, w, outputs) : NULL;
}

/* An output has the name of its column in `predict`, with underscores if that one is taken. */
static char *output_name(const sheaf_schema *schema, const sheaf_head *head, int column,
                         GHashTable *taken) {
    g_autofree char *own =
        head->is_vector ? g_strdup(head->name) : sheaf_head_column_name(head, column);
    char *name = unused_name(schema, own, false);
    while (g_hash_table_contains(taken, name)) {
        g_autofree char *longer = g_strconcat(name, "_", NULL);
        g_free(name);
        name = unused_name(schema, longer, false);
    }
    g_hash_table_add(taken, name);
    return name;
}

static void write_predictions(sheaf_writer *w, const sheaf_job *job, const char *raw) {
    const sheaf_heads *heads = &job->objective.heads;
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    int first = 0;
    for (const sheaf_head *head = heads->each; head < heads->each + heads->count; head++) {
        const char *y = heads->count > 1 ? sheaf_write_columns(w, raw, first, head->width) : raw;
        if (head->loss->onnx_prediction) y = SHEAF_WRITE(w, head->loss->onnx_prediction, y);
        if (head->is_vector)
            sheaf_write_output(w, output_name(job->schema, head, 0, taken), y, head->width);
        for (int i = 0; i < head->width && !head->is_vector; i++)
            sheaf_write_output(w, output_name(job->schema, head, i, taken),
                               head->width > 1 ? sheaf_write_columns(w, y, i, 1) : y, 0);
        first += head->width;
    }
}

static bool export_from_columns(const sheaf_trained *model, const sheaf_ids *ids,
                                sheaf_staged *output, GError **error) {
    const sheaf_job *job = model->job;
    g_autofree char *prefix = unused_name(job->schema, "sheaf/", true);
    g_autoptr(sheaf_writer) w = sheaf_writer_new(prefix);
    sheaf_exporter exporter = {
        .writer = w, .schema = job->schema, .scales = model->scorer->scales, .ids = ids};
    const sheaf_format *format = job->data.files.format;
    g_autoptr(GHashTable) inputs = sheaf_format_has_fields(format)
                                       ? sheaf_exporter_write_lines(&exporter, format)
                                       : sheaf_exporter_write(&exporter, error);
    weight_source source = {.model = model, .ids = ids};
    const char *raw =
        inputs ? (job->onnx ? write_imported : write_built_in)(w, &source, inputs, error) : NULL;
    if (!raw) return false;
    write_predictions(w, job, raw);
    return sheaf_onnx_save(w->model, output, error);
}

bool sheaf_export_onnx(const sheaf_trained *model, sheaf_staged *output, GError **error) {
    if (sheaf_job_has_vocabulary(model->job)) {
        g_autoptr(sheaf_ids) ids = sheaf_export_ids(model, error);
        if (ids) sheaf_ids_drop_unread(ids);
        return ids && export_from_columns(model, ids, output, error);
    }
    if (model->job->data.numeric_transform != SHEAF_TRANSFORM_NONE)
        sheaf_warn("the exported graph takes its numerics after data.numeric_transform");
    sheaf_onnx_model *onnx = model->job->onnx;
    return sheaf_onnx_put_weights(onnx, imported_weights_of, &(weight_source){.model = model},
                                  error) &&
           sheaf_onnx_save(onnx->file->proto, output, error);
}
