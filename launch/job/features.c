/* The job's features: those under `features`, and those that the keys under `data` stand for. */
#include "base/text.h"
#include "launch/job/keys.h"

#define SECTION "features"

static char *key_of(const char *feature, const char *key) {
    return g_strjoin(".", SECTION, feature, key, NULL);
}

static bool refuse(const sheaf_job *job, const char *feature, const char *key, const char *cause,
                   GError **error) {
    g_autofree char *whole = key_of(feature, key);
    return sheaf_job_refuse(job, whole, error, "%s", cause);
}

static bool takes(const sheaf_feature_type *type, const sheaf_field *field) {
    return field == sheaf_feature_fields || g_strv_contains(type->keys, field->key);
}

/* Its type comes first, and says which other keys it may have. */
static bool read_feature(const sheaf_job *job, sheaf_feature *feature, GError **error) {
    g_autofree char *section = key_of(feature->name, "");
    for (const sheaf_field *field = sheaf_feature_fields; field->key; field++) {
        g_autofree char *key = key_of(feature->name, field->key);
        if (!sheaf_job_read_field(job, section, field, feature, error)) return false;
        if (!feature->type) return sheaf_job_refuse(job, key, error, "is missing");
        if (takes(feature->type, field) || !sheaf_job_gives(job, key)) continue;
        g_autofree char *keys = g_strjoinv(", ", (char **)feature->type->keys);
        return sheaf_job_refuse(job, key, error, "is not a key of a %s, which has %s",
                                feature->type->name, keys);
    }
    return true;
}

static void feature_clear(gpointer feature) {
    for (const sheaf_field *field = sheaf_feature_fields; field->key; field++)
        sheaf_field_clear(field, feature);
}

bool sheaf_job_read_features(sheaf_job *job, GError **error) {
    job->features = g_array_new(false, false, sizeof(sheaf_feature));
    g_array_set_clear_func(job->features, feature_clear);
    for (const GList *name = sheaf_settings_names(job->settings, SECTION); name;
         name = name->next) {
        g_array_append_val(job->features, (sheaf_feature){.name = name->data});
        if (!read_feature(job, &g_array_index(job->features, sheaf_feature, job->features->len - 1),
                          error))
            return false;
    }
    return true;
}

json_t *sheaf_job_features_json(const sheaf_job *job) {
    json_t *all = job->features->len ? json_object() : NULL;
    for (guint i = 0; i < job->features->len; i++) {
        const sheaf_feature *feature = &g_array_index(job->features, sheaf_feature, i);
        json_t *keys = json_object();
        for (const sheaf_field *field = sheaf_feature_fields; field->key; field++)
            if (takes(feature->type, field))
                json_object_set_new(keys, field->key, sheaf_field_json(field, feature));
        /* Only a time has the key, as only a feature with buckets has that one. */
        if (!feature->time) json_object_del(keys, "time");
        json_object_set_new(all, feature->name, keys);
    }
    return all;
}

static void add_listed(sheaf_job *job) {
    const sheaf_data_keys *data = &job->data;
    for (GStrv name = data->categorical; *name; name++)
        sheaf_schema_add(job->schema,
                         (sheaf_feature){.type = &sheaf_feature_category, .name = *name});
    for (int i = 0; data->multi_hot[i]; i++)
        sheaf_schema_add(job->schema, (sheaf_feature){.type = &sheaf_feature_list,
                                                      .name = data->multi_hot[i],
                                                      .separator = data->separators[i]});
    for (GStrv name = data->numeric; *name; name++)
        sheaf_schema_add(job->schema, (sheaf_feature){.type = &sheaf_feature_number,
                                                      .name = *name,
                                                      .transform = data->numeric_transform,
                                                      .missing_is_zero = true});
}

/* `declared` holds data.columns, if those are all that the job may name. */
static bool check_column(const sheaf_job *job, const sheaf_feature *feature, GHashTable *declared,
                         GError **error) {
    const char *column = sheaf_feature_column(feature);
    if (!column) return true;
    g_autofree char *key = key_of(feature->name, "column");
    g_autofree char *quoted = sheaf_text_quote(column, strlen(column));
    if (sheaf_job_has_label(job, column))
        return sheaf_job_refuse(job, key, error, "is %s, which is the label", quoted);
    if (!g_hash_table_size(declared) || g_hash_table_contains(declared, column)) return true;
    g_autofree char *hint = sheaf_text_suggest("; did you mean ", column,
                                               (const char *const *)job->data.files.columns, "?");
    return sheaf_job_refuse(job, key, error, "is %s, which is not in data.columns%s", quoted, hint);
}

static bool add_declared(sheaf_job *job, GError **error) {
    g_autoptr(GHashTable) declared = g_hash_table_new(g_str_hash, g_str_equal);
    for (GStrv name = sheaf_job_lists_all_columns(job) ? job->data.files.columns : NULL;
         name && *name; name++)
        g_hash_table_add(declared, *name);
    for (guint i = 0; i < job->features->len; i++) {
        const sheaf_feature *feature = &g_array_index(job->features, sheaf_feature, i);
        if (!job->onnx && sheaf_schema_find(job->schema, feature->name))
            return refuse(job, feature->name, NULL,
                          "is also listed under data; give this one another name, and a column",
                          error);
        if (!check_column(job, feature, declared, error)) return false;
        if (!job->onnx) sheaf_schema_add(job->schema, *feature); /* else it is an input already */
    }
    return true;
}

static void add_targets(sheaf_job *job) {
    for (guint i = 0; i < job->tasks->len; i++) {
        const sheaf_task *task = sheaf_job_task(job, i);
        sheaf_schema_add(job->schema, (sheaf_feature){.type = &sheaf_feature_label,
                                                      .name = task->label,
                                                      .tensor = task->tensor,
                                                      .binary = task->loss->binary_labels,
                                                      .positive = task->positive,
                                                      .classes = task->classes,
                                                      .task = task->name});
    }
    sheaf_schema_add(job->schema, (sheaf_feature){.type = &sheaf_feature_weight,
                                                  .name = job->data.weight,
                                                  .tensor = SHEAF_INPUT_WEIGHTS});
}

bool sheaf_job_make_schema(sheaf_job *job, GError **error) {
    job->schema = sheaf_schema_new(job->model.embedding_dim);
    job->schema->rules = (sheaf_cell_rules)job->data.cell_rules;
    if (job->onnx)
        sheaf_job_add_model_inputs(job);
    else if (job->field_names)
        sheaf_job_add_fields(job);
    else
        add_listed(job);
    if (!add_declared(job, error) || !sheaf_job_mark_towers(job, error)) return false;
    add_targets(job);
    sheaf_schema_fault fault = {0};
    if (!sheaf_schema_arrange(job->schema, &fault)) {
        g_autofree char *cause = fault.cause;
        return refuse(job, fault.feature, fault.key, cause, error);
    }
    job->model.groups = job->schema->groups;
    job->model.numeric = (int)job->schema->numerics;
    return true;
}
