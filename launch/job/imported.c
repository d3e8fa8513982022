/* The part of a job that follows from its ONNX model: above all, which columns are read, and how.
 */
#include <string.h>

#include "base/text.h"
#include "launch/job/keys.h"

#define LOGIT "logit"
#define PROBABILITY "probability"

static GHashTable *set_of(char *const *names) {
    GHashTable *set = g_hash_table_new(g_str_hash, g_str_equal);
    for (; names && *names; names++) g_hash_table_add(set, *names);
    return set;
}

static bool check_among(const sheaf_job *job, const char *key, char *const *names,
                        char *const *allowed, const char *otherwise, GError **error) {
    g_autoptr(GHashTable) set = set_of(allowed);
    for (; *names; names++)
        if (!g_hash_table_contains(set, *names))
            return sheaf_job_refuse(job, key, error, "names \"%s\", which %s", *names, otherwise);
    return true;
}

static GHashTable *declared_features(const sheaf_job *job) {
    GHashTable *features = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < job->features->len; i++) {
        sheaf_feature *feature = &g_array_index(job->features, sheaf_feature, i);
        g_hash_table_insert(features, feature->name, feature);
    }
    return features;
}

/* The plain columns, and no features, that feed the float inputs or else the others. */
static GStrv plain_columns(const sheaf_job *job, bool floats) {
    const sheaf_onnx_model *onnx = job->onnx;
    g_autoptr(GHashTable) features = declared_features(job);
    g_autoptr(GStrvBuilder) columns = g_strv_builder_new();
    for (guint i = 0; i < (floats ? onnx->numerics->len : onnx->integers->len); i++) {
        const char *name = floats ? onnx->numerics->pdata[i]
                                  : g_array_index(onnx->integers, sheaf_integer_column, i).name;
        if (!g_hash_table_contains(features, name)) g_strv_builder_add(columns, name);
    }
    return g_strv_builder_end(columns);
}

static bool check_inputs(const sheaf_job *job, GError **error) {
    const sheaf_data_keys *data = &job->data;
    g_auto(GStrv) integers = plain_columns(job, false);
    g_auto(GStrv) numerics = plain_columns(job, true);
    for (int i = 0; i < 2; i++) {
        GStrv columns = i ? numerics : integers;
        for (GStrv column = columns; *column; column++)
            if (sheaf_job_has_label(job, *column))
                return sheaf_job_refuse(job, "model.inputs", error, "names the label, \"%s\"",
                                        *column);
        if (sheaf_job_lists_all_columns(job) &&
            !check_among(job, "model.inputs", columns, data->files.columns,
                         "is not in data.columns", error))
            return false;
    }
    if (*data->multi_hot)
        return sheaf_job_refuse(job, "data.multi_hot", error,
                                "cannot go with model.onnx; make it a list under features");
    return check_among(job, "data.numeric", data->numeric, numerics,
                       "feeds no float input of model.inputs", error) &&
           check_among(job, "data.categorical", data->categorical, integers,
                       "feeds no integer input of model.inputs", error);
}

/* The model has its own widths and pooling. `used` has the names that inputs or crosses take. */
static bool check_feature(const sheaf_job *job, const sheaf_feature *feature, GHashTable *used,
                          GError **error) {
    const char *stray = feature->dim        ? "dim"
                        : feature->weighted ? "weighted"
                        : feature->pooling  ? "pooling"
                        : feature->query    ? "query"
                                            : NULL;
    bool lacks_length = !feature->length && g_strv_contains(feature->type->keys, "length");
    g_autofree char *key = g_strjoin(".", "features", feature->name,
                                     stray
                                         ?: lacks_length ? "length"
                                                         : NULL,
                                     NULL);
    if (stray)
        return sheaf_job_refuse(job, key, error,
                                "cannot go with model.onnx, whose model decides that");
    if (lacks_length)
        return sheaf_job_refuse(job, key, error,
                                "is missing, which an imported model's input needs");
    return g_hash_table_contains(used, feature->name) ||
           sheaf_job_refuse(job, key, error, "feeds no input of model.inputs");
}

/* Gives what each feature holds, as the model takes it. */
static sheaf_bound_feature *bound_features(const sheaf_job *job, GError **error) {
    const sheaf_feature *features = (const void *)job->features->data;
    g_autoptr(GHashTable) used = set_of(NULL);
    for (const sheaf_binding *binding = job->bindings; binding && binding->name; binding++)
        for (GStrv name = binding->columns; *name; name++) g_hash_table_add(used, *name);
    for (guint i = 0; i < job->features->len; i++)
        for (GStrv name = features[i].of; name && *name; name++) g_hash_table_add(used, *name);
    g_autofree sheaf_bound_feature *bound = g_new0(sheaf_bound_feature, job->features->len + 1);
    for (guint i = 0; i < job->features->len; i++) {
        if (!check_feature(job, &features[i], used, error)) return NULL;
        bound[i] = (sheaf_bound_feature){.name = features[i].name,
                                         .width = (int)MAX(features[i].length, 1),
                                         .holds_keys = features[i].type->has_table};
    }
    return g_steal_pointer(&bound);
}

static bool is_kind(const char *given, const char *kind) {
    return given && !g_ascii_strcasecmp(given, kind);
}

static bool check_kind(const sheaf_job *job, const char *key, const char *given,
                       bool may_be_probability, GError **error) {
    if (!given || is_kind(given, LOGIT)) return true;
    g_autofree char *quoted = sheaf_text_quote(given, strlen(given));
    if (!is_kind(given, PROBABILITY))
        return sheaf_job_refuse(job, key, error,
                                "must be one of " LOGIT ", " PROBABILITY ", not %s", quoted);
    return may_be_probability ||
           sheaf_job_refuse(job, key, error,
                            "can be " PROBABILITY " only for loss: bce or softmax");
}

static bool check_output(const sheaf_job *job, GError **error) {
    bool any_may = false;
    for (guint i = 0; i < job->tasks->len; i++) {
        const sheaf_task *task = sheaf_job_task(job, i);
        g_autofree char *key = sheaf_task_key(task, "output_kind");
        bool may = task->loss->of_probability != NULL;
        if (!check_kind(job, key, task->output_kind, may, error)) return false;
        any_may |= may;
    }
    return check_kind(job, "model.output", job->output_kind, any_may, error);
}

static void interpret_output(sheaf_job *job) {
    for (guint i = 0; i < job->tasks->len; i++) {
        const sheaf_task *task = sheaf_job_task(job, i);
        const sheaf_onnx_head *output = &g_array_index(job->onnx->heads, sheaf_onnx_head, i);
        const sheaf_loss *loss = task->loss;
        const char *given = task->output_kind ?: job->output_kind;
        bool seems = loss->has_classes ? output->is_softmax : sheaf_bounds_are_unit(output->bounds);
        bool is_probability =
            given ? is_kind(given, PROBABILITY) : seems && !job->predates_output_kind;
        job->objective.heads.each[i].loss =
            is_probability && loss->of_probability ? loss->of_probability : loss;
    }
}

/* data.numeric lists the plain columns to transform. Without it, all are but those that hold ids,
 * and those that only a model's own loss reads, which are taken for labels. */
static void interpret_numbers(sheaf_job *job) {
    g_autoptr(GHashTable) listed = set_of(job->data.numeric);
    g_autoptr(GHashTable) declared = declared_features(job);
    guint column = 0;
    for (guint i = 0; i < job->schema->features->len; i++) {
        sheaf_feature *number = sheaf_schema_feature(job->schema, i);
        if (number->type->holds != SHEAF_HOLDS_FLOATS || number->tensor) continue;
        bool is_cast_to_id = job->onnx->float_ids[column] && !job->predates_output_kind;
        column += sheaf_feature_width(number);
        if (g_hash_table_contains(declared, number->name)) continue;
        bool is_amount = *job->data.numeric
                             ? g_hash_table_contains(listed, number->name)
                             : !is_cast_to_id && sheaf_job_predicts_from(job, number->name);
        number->transform = is_amount ? job->data.numeric_transform : SHEAF_TRANSFORM_NONE;
        number->holds_id = is_cast_to_id && !is_amount;
    }
}

/* Its table is that of the parameters that it indexes, whatever the job calls it. */
static sheaf_feature with_keys(sheaf_feature feature, const sheaf_integer_column *columns) {
    if (feature.type == &sheaf_feature_list) feature.type = &sheaf_feature_padded_list;
    feature.table = columns->table;
    for (uint32_t i = 0; i < sheaf_feature_width(&feature); i++)
        feature.parameter = feature.parameter ?: columns[i].parameter;
    return feature;
}

void sheaf_job_add_model_inputs(sheaf_job *job) {
    const sheaf_onnx_model *onnx = job->onnx;
    g_autoptr(GHashTable) declared = declared_features(job);
    job->schema->feeds_imported = true;
    sheaf_feature next;
    for (guint i = 0; i < onnx->integers->len; i += sheaf_feature_width(&next)) {
        const sheaf_integer_column *column =
            &g_array_index(onnx->integers, sheaf_integer_column, i);
        const sheaf_feature *feature = g_hash_table_lookup(declared, column->name);
        next = feature ? with_keys(*feature, column)
                       : (sheaf_feature){.type = &sheaf_feature_integer,
                                         .name = column->name,
                                         .fits_int32 = column->fits_int32};
        sheaf_schema_add(job->schema, next);
    }
    for (guint i = 0; i < onnx->numerics->len; i += sheaf_feature_width(&next)) {
        const sheaf_feature *feature = g_hash_table_lookup(declared, onnx->numerics->pdata[i]);
        next = feature ? *feature
                       : (sheaf_feature){.type = &sheaf_feature_number,
                                         .name = onnx->numerics->pdata[i],
                                         .missing_is_zero = true};
        sheaf_schema_add(job->schema, next);
    }
    interpret_numbers(job);
}

void sheaf_job_predate_output_kind(sheaf_job *job) {
    job->predates_output_kind = true;
    interpret_output(job);
    interpret_numbers(job);
}

const char *sheaf_job_output_kind(const sheaf_job *job, guint task) {
    return job->objective.heads.each[task].loss == sheaf_job_task(job, task)->loss ? LOGIT
                                                                                   : PROBABILITY;
}

static GArray *wanted_heads(const sheaf_job *job) {
    GArray *heads = g_array_new(false, false, sizeof(sheaf_onnx_head));
    for (guint i = 0; i < job->tasks->len; i++) {
        sheaf_onnx_head head = {.task = sheaf_job_task(job, i)->name,
                                .wanted = job->loss_output ?: sheaf_job_task(job, i)->output,
                                .width = job->objective.heads.each[i].width};
        g_array_append_val(heads, head);
    }
    return heads;
}

bool sheaf_job_import(sheaf_job *job, GError **error) {
    g_autofree sheaf_bound_feature *features = bound_features(job, error);
    if (!features) return false;
    g_autoptr(GArray) heads = wanted_heads(job);
    sheaf_onnx_options options = {.path = job->onnx_path,
                                  .bindings = job->bindings,
                                  .freeze = job->freeze,
                                  .trainable = job->trainable,
                                  .features = features,
                                  .heads = heads,
                                  .gives_loss = job->loss_output};
    job->onnx = sheaf_onnx_model_open(&options, error);
    if (!job->onnx) return false;
    interpret_output(job);
    return check_inputs(job, error) && check_output(job, error);
}

bool sheaf_job_model_takes(const sheaf_job *job, const char *key) {
    static const char *const imported[] = {"onnx",   "inputs",    "output", "loss",
                                           "freeze", "trainable", NULL};
    return g_str_equal(key, "batch_norm_over") ||
           (bool)g_strv_contains(imported, key) == (job->onnx_path != NULL);
}
