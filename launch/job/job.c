#include "launch/job/job.h"

#include <string.h>
#include <xxhash.h>

#include "base/machine.h"
#include "launch/job/keys.h"
#include "launch/job/paths.h"

static const char *const optimizer_sections[] = {"optimizer.", "optimizer.sparse."};

static void add_keys(GStrvBuilder *keys, const char *section, const sheaf_field *field) {
    for (; field->key; field++) {
        g_autofree char *key = g_strconcat(section, field->key, NULL);
        g_strv_builder_add(keys, key);
    }
}

static GStrv known_keys(void) {
    g_autoptr(GStrvBuilder) keys = g_strv_builder_new();
    add_keys(keys, "", sheaf_job_fields);
    for (size_t i = 0; i < G_N_ELEMENTS(optimizer_sections); i++)
        add_keys(keys, optimizer_sections[i], sheaf_optimizer_fields);
    add_keys(keys, "features" SHEAF_ANY_NAME, sheaf_feature_fields);
    add_keys(keys, "tasks" SHEAF_ANY_NAME, sheaf_task_fields);
    return g_strv_builder_end(keys);
}

static bool apply_overrides(sheaf_settings *settings, const sheaf_overrides *overrides,
                            GError **error) {
    for (GStrv set = overrides->set; set && *set; set++) {
        g_auto(GStrv) sides = g_strsplit(*set, "=", 2);
        if (g_strv_length(sides) != 2)
            return sheaf_refuse(error, "--set %s: write it as KEY=VALUE", *set);
        g_autofree char *origin = g_strconcat("--set ", *set, NULL);
        if (!sheaf_settings_override(settings, g_strstrip(sides[0]), sides[1], origin, error))
            return false;
    }
    return (!overrides->workers ||
            sheaf_settings_override(settings, "cluster.workers", overrides->workers, "--workers",
                                    error)) &&
           (!overrides->servers || sheaf_settings_override(settings, "cluster.servers",
                                                           overrides->servers, "--servers", error));
}

bool sheaf_job_read_field(const sheaf_job *job, const char *section, const sheaf_field *field,
                          void *record, GError **error) {
    g_autofree char *key = g_strconcat(section, field->key, NULL);
    const sheaf_setting *setting = sheaf_settings_get(job->settings, key);
    if (!setting || sheaf_field_read(field, setting, record, error)) return true;
    g_prefix_error(error, "%s: %s ", setting->origin, key);
    return false;
}

/* Reads the first `sections` sections, each over the one before. The type decides the defaults. */
static bool read_optimizer(const sheaf_job *job, int sections, sheaf_optimizer *optimizer,
                           GError **error) {
    optimizer->type = SHEAF_ADAM;
    for (const sheaf_field *field = sheaf_optimizer_fields; field->key; field++) {
        for (int i = 0; i < sections; i++)
            if (!sheaf_job_read_field(job, optimizer_sections[i], field, optimizer, error))
                return false;
        if (field == sheaf_optimizer_fields) *optimizer = sheaf_optimizer_defaults(optimizer->type);
    }
    return true;
}

static bool anchor_file(const sheaf_job *job, const char *key, char **path, const char *job_file,
                        GError **error) {
    sheaf_path_anchor(path, job_file);
    if (sheaf_path_check_local(*path, error)) return true;
    g_prefix_error(error, "%s: %s: ", sheaf_settings_origin(job->settings, key), key);
    return false;
}

/* The data's paths are checked when it is read, since a job can be planned without it. */
static bool anchor_paths(sheaf_job *job, const char *job_file, GError **error) {
    sheaf_paths_anchor(job->train_files, job_file);
    sheaf_paths_anchor(job->valid_files, job_file);
    for (GStrv name = job->providers; *name; name++)
        if ((strchr(*name, '/') || g_str_has_suffix(*name, ".so")) &&
            !anchor_file(job, "runtime.providers", name, job_file, error))
            return false;
    return anchor_file(job, "model.onnx", &job->onnx_path, job_file, error) &&
           anchor_file(job, "tables.spill_dir", &job->spill_folder, job_file, error) &&
           anchor_file(job, "runtime.plan", &job->plan_path, job_file, error);
}

sheaf_job *sheaf_job_load(const char *path, const sheaf_overrides *overrides, GError **error) {
    g_auto(GStrv) known = known_keys();
    g_autoptr(sheaf_job) job = g_new(sheaf_job, 1);
    *job = sheaf_job_defaults();
    job->leaves_pipes = overrides && overrides->leaves_pipes;
    job->settings = sheaf_settings_read(path, (const char *const *)known, error);
    if (!job->settings || (overrides && !apply_overrides(job->settings, overrides, error)))
        return NULL;
    for (const sheaf_field *field = sheaf_job_fields; field->key; field++)
        if (!sheaf_job_read_field(job, "", field, job, error)) return NULL;
    if (!anchor_paths(job, path, error) || !read_optimizer(job, 1, &job->objective.dense, error) ||
        !read_optimizer(job, 2, &job->objective.sparse, error) ||
        !sheaf_job_read_features(job, error) || !sheaf_job_read_tasks(job, error) ||
        !sheaf_job_complete(job, error))
        return NULL;
    return g_steal_pointer(&job);
}

void sheaf_job_free(sheaf_job *job) {
    if (!job) return;
    sheaf_onnx_model_free(job->onnx);
    g_strfreev(job->field_names);
    sheaf_schema_free(job->schema);
    if (job->features) g_array_unref(job->features);
    if (job->tasks) g_array_unref(job->tasks);
    g_free(job->objective.heads.each);
    g_free(job->model.head_widths.values);
    g_free(job->model.numeric_towers);
    for (const sheaf_field *field = sheaf_job_fields; field->key; field++)
        sheaf_field_clear(field, job);
    sheaf_settings_free(job->settings);
    g_free(job);
}

int sheaf_job_threads(const sheaf_job *job, int sharers) {
    return job->threads ? (int)job->threads : MAX(sheaf_machine_cores() / sharers, 1);
}

void sheaf_job_keep_cell_rules(sheaf_job *job, sheaf_cell_rules rules) {
    job->data.cell_rules = job->schema->rules = rules;
}

void sheaf_job_unsplit(sheaf_job *job) {
    job->workers = job->stages = job->micro_batches = job->replication = 1;
    job->servers = 0;
    for (int i = 0; i < 2; i++) g_clear_pointer(&job->placement[i], g_strfreev);
    g_clear_pointer(&job->cuts, g_ptr_array_unref);
}

static void put_fields(json_t *root, const char *section, const sheaf_field *field,
                       const void *record) {
    for (; field->key; field++) {
        json_t *value = sheaf_field_json(field, record);
        if (!value) continue;
        g_autofree char *key = g_strconcat(section, field->key, NULL);
        g_auto(GStrv) path = g_strsplit(key, ".", 0);
        json_t *parent = root;
        GStrv name = path;
        for (; name[1]; parent = json_object_get(parent, *name++))
            if (!json_object_get(parent, *name)) json_object_set_new(parent, *name, json_object());
        json_object_set_new(parent, *name, value);
    }
}

json_t *sheaf_job_json(const sheaf_job *job) {
    json_t *root = json_object();
    put_fields(root, "", sheaf_job_fields, job);
    json_object_set_new(root, "features", sheaf_job_features_json(job));
    json_object_set_new(root, "tasks", sheaf_job_tasks_json(job));
    if (sheaf_job_names_tasks(job) || sheaf_job_own_loss(job)) json_object_del(root, "loss");
    const char *key = NULL;
    json_t *value = NULL;
    void *next = NULL;
    json_object_foreach_safe(json_object_get(root, "model"), next, key,
                             value) if (job->onnx && !sheaf_job_model_takes(job, key))
        json_object_del(json_object_get(root, "model"), key);
    if (!job->onnx && !job->model.batch_norm)
        json_object_del(json_object_get(root, "model"), "batch_norm_over");
    put_fields(root, optimizer_sections[0], sheaf_optimizer_fields, &job->objective.dense);
    put_fields(root, optimizer_sections[1], sheaf_optimizer_fields, &job->objective.sparse);
    return root;
}

static void drop_folders(json_t *written, char *const *paths) {
    for (size_t i = 0; i < json_array_size(written); i++) {
        g_autofree char *name = g_path_get_basename(paths[i]);
        g_autofree char *valid = g_utf8_make_valid(name, -1);
        json_array_set_new(written, i, json_string(valid));
    }
}

uint64_t sheaf_job_digest(const sheaf_job *job) {
    json_auto_t *json = sheaf_job_json(job);
    drop_folders(json_object_get(json_object_get(json, "data"), "train"), job->train_files);
    drop_folders(json_object_get(json_object_get(json, "data"), "valid"), job->valid_files);
    json_object_del(json_object_get(json, "model"), "onnx");
    json_object_del(json_object_get(json, "model"), "batch_norm_over");
    json_object_del(json_object_get(json, "data"), "fields");
    json_object_del(json_object_get(json, "data"), "cell_rules");
    json_object_del(json_object_get(json, "tables"), "spill_dir");
    json_object_del(json_object_get(json, "cluster"), "workers");
    json_object_del(json_object_get(json, "cluster"), "servers");
    json_object_del(json, "runtime");
    g_autofree char *text = json_dumps(json, JSON_COMPACT);
    return XXH3_64bits_withSeed(text, strlen(text), job->onnx ? job->onnx->file->digest : 0);
}

bool sheaf_job_refuse(const sheaf_job *job, const char *key, GError **error, const char *format,
                      ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return sheaf_refuse(error, "%s: %s %s", sheaf_settings_origin(job->settings, key), key, cause);
}
