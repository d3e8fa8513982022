#include "launch/run/stored_job.h"

#include <string.h>
#include <unistd.h>

#include "graph/onnx/copy.h"

/* The model's files are read by other means than the storage's, and another host may have written
 * them. */
static void refresh_model(const char *folder) {
    g_autofree char *model = g_build_filename(folder, SHEAF_RUN_MODEL, NULL);
    g_autoptr(GPtrArray) names = sheaf_storage_list(sheaf_disk(), model, NULL);
    for (guint i = 0; names && i < names->len; i++) {
        g_autofree char *path = g_build_filename(model, names->pdata[i], NULL);
        sheaf_storage_refresh(sheaf_disk(), path);
    }
}

sheaf_job *sheaf_stored_job_load(const char *folder, GError **error) {
    g_autofree char *path = g_build_filename(folder, SHEAF_RUN_JOB, NULL);
    refresh_model(folder);
    sheaf_storage_refresh(sheaf_disk(), path);
    SHEAF_WAITING_FOR(sheaf_disk(), path);
    if (access(path, F_OK)) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                    "%s is not a run's folder: it has no " SHEAF_RUN_JOB, folder);
        return NULL;
    }
    sheaf_job *job = sheaf_job_load(path, NULL, error);
    /* Every later release stores these keys, wherever they have an effect. */
    if (job && !sheaf_settings_get(job->settings, "data.cell_rules"))
        sheaf_job_keep_cell_rules(job, SHEAF_CELL_RULES_1);
    if (job && !sheaf_settings_get(job->settings, "model.batch_norm_over"))
        job->batch_norm_over = SHEAF_OVER_WORKER;
    if (job && job->onnx && !job->output_kind && !sheaf_job_names_tasks(job))
        sheaf_job_predate_output_kind(job);
    return job;
}

void sheaf_stored_job_inherit(sheaf_job *job, const char *folder) {
    g_auto(sheaf_checkpoints) all = sheaf_folder_checkpoints(sheaf_disk(), folder);
    int64_t latest = 0;
    if (!sheaf_checkpoint_latest(&all, &latest, NULL) || !latest) return;
    g_autoptr(sheaf_job) earlier = sheaf_stored_job_load(folder, NULL);
    if (earlier && !sheaf_settings_get(job->settings, "data.cell_rules"))
        sheaf_job_keep_cell_rules(job, earlier->schema->rules);
    if (earlier && earlier->batch_norm_over == SHEAF_OVER_WORKER &&
        !sheaf_settings_get(job->settings, "model.batch_norm_over"))
        job->batch_norm_over = SHEAF_OVER_WORKER;
    if (earlier && job->onnx && earlier->predates_output_kind && !sheaf_job_names_tasks(job))
        sheaf_job_predate_output_kind(job);
}

/* Only a run that predates model.output is stored without it, or without its tasks' kinds. */
static void describe_import(json_t *model, const sheaf_job *job) {
    json_object_set_new(model, "onnx", json_string(SHEAF_RUN_IMPORTED));
    if (job->predates_output_kind)
        json_object_del(model, "output");
    else if (!sheaf_job_names_tasks(job))
        json_object_set_new(model, "output", json_string(sheaf_job_output_kind(job, 0)));
}

bool sheaf_stored_job_save(const char *folder, const sheaf_job *job, GError **error) {
    g_autofree char *path = g_build_filename(folder, SHEAF_RUN_IMPORTED, NULL);
    if (job->onnx && !sheaf_onnx_copy(job->onnx->file, path, error)) return false;
    json_auto_t *json = sheaf_job_json(job);
    if (job->onnx) describe_import(json_object_get(json, "model"), job);
    g_autofree char *text = sheaf_document_write(json, JSON_INDENT(2), error);
    g_autofree char *file = g_build_filename(folder, SHEAF_RUN_JOB, NULL);
    return text &&
           sheaf_storage_save(sheaf_disk(), file, text, strlen(text), SHEAF_SAVE_DURABLE, error);
}

/* What decides the variables and their state, whichever features there are. */
static const char *const model_keys[] = {"data.cell_rules",
                                         "model.type",
                                         "model.embedding_dim",
                                         "model.hidden",
                                         "model.bottom",
                                         "model.cross_layers",
                                         "model.experts",
                                         "model.tower",
                                         "model.batch_norm",
                                         "model.output_offset",
                                         "model.output_scale",
                                         "loss",
                                         "optimizer.type",
                                         "optimizer.sparse.type",
                                         NULL};

/* What else decides the variables, and the rows of each step. */
static const char *const run_keys[] = {"data.follow",
                                       "data.format",
                                       "data.fields",
                                       "data.decimal",
                                       "data.missing",
                                       "data.label",
                                       "data.positive",
                                       "data.weight",
                                       "data.numeric",
                                       "data.numeric_transform",
                                       "data.categorical",
                                       "data.multi_hot",
                                       "data.valid_fraction",
                                       "data.valid_last",
                                       "model.init_std",
                                       "model.inputs",
                                       "model.query",
                                       "model.item",
                                       "model.freeze",
                                       "model.trainable",
                                       "train.batch",
                                       "train.shuffle",
                                       "train.seed",
                                       "model.loss",
                                       NULL};

#define OTHERWISE "; a new run may start from it with --from"

static char *value_of(json_t *job, const char *key) {
    g_auto(GStrv) path = g_strsplit(key, ".", 0);
    for (GStrv name = path; *name; name++) job = json_object_get(job, *name);
    return job ? json_dumps(job, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)) : g_strdup("unset");
}

/* A checkpoint has only the rows that were trained, so the first weights must not change either. */
static bool same_model(const sheaf_onnx_model *a, const sheaf_onnx_model *b) {
    bool same = a->file->digest == b->file->digest && a->initializers->len == b->initializers->len;
    for (guint i = 0; same && i < a->initializers->len; i++) {
        const sheaf_tensor *x = &g_array_index(a->initializers, sheaf_initializer, i).value;
        const sheaf_tensor *y = &g_array_index(b->initializers, sheaf_initializer, i).value;
        same = x->count == y->count && !memcmp(x->data, y->data, sheaf_tensor_bytes(x));
    }
    return same;
}

/* Two jobs, as they are stored. */
typedef struct {
    const sheaf_job *job, *earlier;
    json_t *now, *then;
    char *aim; /* like "to resume FOLDER" */
} comparison;

static comparison comparison_of(const sheaf_job *job, const sheaf_job *earlier, const char *verb,
                                const char *folder) {
    return (comparison){.job = job,
                        .earlier = earlier,
                        .now = sheaf_job_json(job),
                        .then = sheaf_job_json(earlier),
                        .aim = g_strjoin(" ", "to", verb, folder, NULL)};
}

static void comparison_clear(comparison *c) {
    json_decref(c->now);
    json_decref(c->then);
    g_free(c->aim);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(comparison, comparison_clear)

static bool check_keys(const comparison *c, const char *const *keys, const char *advice,
                       GError **error) {
    for (; *keys; keys++) {
        g_autofree char *is = value_of(c->now, *keys);
        g_autofree char *was = value_of(c->then, *keys);
        if (!g_str_equal(is, was))
            return sheaf_job_refuse(c->job, *keys, error, "is %s, but %s it must stay %s%s", is,
                                    c->aim, was, advice);
    }
    return true;
}

/* The order of features and of tasks counts too, since it is that of the model's inputs and
 * outputs. */
static bool check_entries(const comparison *c, const char *section, const char *advice,
                          GError **error) {
    json_t *now = json_object_get(c->now, section);
    json_t *then = json_object_get(c->then, section);
    void *old = json_object_iter(then);
    for (void *entry = json_object_iter(now); entry || old;
         entry = json_object_iter_next(now, entry), old = json_object_iter_next(then, old)) {
        if (entry && old && g_str_equal(json_object_iter_key(entry), json_object_iter_key(old)) &&
            json_equal(json_object_iter_value(entry), json_object_iter_value(old)))
            continue;
        g_autofree char *key = g_strconcat(section, ".", json_object_iter_key(old ?: entry), NULL);
        g_autofree char *was = json_dumps(json_object_iter_value(old), JSON_REAL_PRECISION(15));
        return was ? sheaf_job_refuse(c->job, key, error, "must keep its place and stay %s, %s%s",
                                      was, c->aim, advice)
                   : sheaf_job_refuse(c->job, key, error,
                                      "is new, but %s the %s must stay the same%s", c->aim, section,
                                      advice);
    }
    return true;
}

static bool check_output_and_state(const comparison *c, GError **error) {
    const sheaf_objective *now = &c->job->objective;
    const sheaf_objective *then = &c->earlier->objective;
    if (now->heads.each->loss != then->heads.each->loss)
        return sheaf_job_refuse(c->job, "model.output", error, "is %s, but %s it must stay %s",
                                sheaf_job_output_kind(c->job, 0), c->aim,
                                sheaf_job_output_kind(c->earlier, 0));
    bool same_state = (now->dense.momentum != 0) == (then->dense.momentum != 0) &&
                      (now->sparse.momentum != 0) == (then->sparse.momentum != 0);
    return same_state || sheaf_job_refuse(c->job, "optimizer.momentum", error,
                                          "cannot be turned on or off, %s", c->aim);
}

bool sheaf_stored_job_check_continues(const sheaf_job *job, const sheaf_job *earlier,
                                      const char *folder, GError **error) {
    g_auto(comparison) c = comparison_of(job, earlier, "resume", folder);
    if (!check_keys(&c, model_keys, "", error) || !check_keys(&c, run_keys, OTHERWISE, error) ||
        !check_entries(&c, "features", OTHERWISE, error) || !check_entries(&c, "tasks", "", error))
        return false;
    if (job->onnx && !same_model(job->onnx, earlier->onnx))
        return sheaf_job_refuse(job, "model.onnx", error,
                                "is not the model that %s was trained from" OTHERWISE, folder);
    return check_output_and_state(&c, error);
}

/* Leaves of each task what decides its outputs. */
static void forget_labels(json_t *job) {
    json_t *tasks = json_object_get(job, "tasks");
    for (void *at = json_object_iter(tasks); at; at = json_object_iter_next(tasks, at))
        for (const char *const *key = SHEAF_KEYS("label", "positive", "weight"); *key; key++)
            json_object_del(json_object_iter_value(at), *key);
}

bool sheaf_stored_job_check_starts_from(const sheaf_job *job, const sheaf_job *earlier,
                                        const char *folder, GError **error) {
    g_auto(comparison) c = comparison_of(job, earlier, "start from", folder);
    forget_labels(c.now);
    forget_labels(c.then);
    return check_entries(&c, "tasks", "", error) && check_keys(&c, model_keys, "", error) &&
           check_output_and_state(&c, error);
}
