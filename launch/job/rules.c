/* What must hold between a job's keys. */
#include <string.h>

#include "base/text.h"
#include "data/files.h"
#include "data/formats/libsvm.h"
#include "launch/job/keys.h"

enum { MOST_LAYERS = 1000 };

static bool require(const sheaf_job *job, const char *key, GError **error) {
    const sheaf_setting *setting = sheaf_settings_get(job->settings, key);
    return (setting && setting->items->len) || sheaf_job_refuse(job, key, error, "is missing");
}

/* `uses` maps each column to the key that names it, and `declared` holds data.columns. */
static bool check_names(const sheaf_job *job, const char *key, char *const *names, GHashTable *uses,
                        GHashTable *declared, GError **error) {
    for (; names && *names; names++) {
        const char *earlier = g_hash_table_lookup(uses, *names);
        if (earlier)
            return sheaf_job_refuse(job, key, error, "names \"%s\", which %s already has", *names,
                                    earlier);
        if (declared && !g_hash_table_contains(declared, *names)) {
            g_autofree char *hint = sheaf_text_suggest(
                "; did you mean ", *names, (const char *const *)job->data.files.columns, "?");
            return sheaf_job_refuse(job, key, error, "names \"%s\", which is not in data.columns%s",
                                    *names, hint);
        }
        g_hash_table_insert(uses, *names, g_strdup(key));
    }
    return g_hash_table_size(uses) <= SHEAF_MOST_COLUMNS ||
           sheaf_job_refuse(job, key, error, "passes the limit of %d columns", SHEAF_MOST_COLUMNS);
}

bool sheaf_job_lists_all_columns(const sheaf_job *job) {
    for (GStrv path = job->train_files; job->data.files.columns && path && *path; path++) {
        g_auto(sheaf_partitions) partitions = sheaf_partitions_of(*path);
        if (*partitions.keys || !g_file_test(*path, G_FILE_TEST_IS_REGULAR)) return false;
    }
    return job->data.files.columns;
}

/* Tasks may share a label. */
static bool check_labels(const sheaf_job *job, GHashTable *uses, GHashTable *declared,
                         GError **error) {
    for (guint i = 0; i < job->tasks->len; i++) {
        const sheaf_task *task = sheaf_job_task(job, i);
        g_autofree char *key = task->name ? sheaf_task_key(task, "label") : g_strdup("data.label");
        if (task->label && !g_hash_table_contains(uses, task->label) &&
            !check_names(job, key, (char *[]){task->label, NULL}, uses, declared, error))
            return false;
    }
    return true;
}

static bool check_columns(const sheaf_job *job, GError **error) {
    const sheaf_data_keys *data = &job->data;
    g_autoptr(GHashTable) columns = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    g_autoptr(GHashTable) uses = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    GHashTable *declared = sheaf_job_lists_all_columns(job) ? columns : NULL;
    return (!data->files.columns || require(job, "data.columns", error)) &&
           check_names(job, "data.columns", data->files.columns, columns, NULL, error) &&
           check_labels(job, uses, declared, error) &&
           check_names(job, "data.weight", (char *[]){data->weight, NULL}, uses, declared, error) &&
           check_names(job, "data.numeric", data->numeric, uses, declared, error) &&
           check_names(job, "data.categorical", data->categorical, uses, declared, error) &&
           check_names(job, "data.multi_hot", data->multi_hot, uses, declared, error);
}

static bool check_validation(const sheaf_job *job, GError **error) {
    if (job->valid_files && job->valid_fraction > 0)
        return sheaf_job_refuse(job, "data.valid_fraction", error, "cannot go with data.valid");
    if (job->valid_last > 0 && (job->valid_files || job->valid_fraction > 0))
        return sheaf_job_refuse(job, "data.valid_last", error, "cannot go with %s",
                                job->valid_files ? "data.valid" : "data.valid_fraction");
    const char *needy = job->patience     ? "train.early_stopping"
                        : job->eval_every ? "train.eval_every"
                                          : NULL;
    return !needy || job->valid_files || job->valid_fraction > 0 || job->valid_last > 0 ||
           sheaf_job_refuse(job, needy, error,
                            "needs data.valid, data.valid_fraction or data.valid_last");
}

static bool check_own_loss(const sheaf_job *job, GError **error) {
    static const char *const replaced[] = {"data.label", "data.positive", "loss"};
    const char *own = sheaf_job_own_loss(job);
    if (!own) return true;
    const char *stray = job->tasks->len ? "tasks" : NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(replaced); i++)
        if (sheaf_job_gives(job, replaced[i])) stray = replaced[i];
    if (stray)
        return sheaf_job_refuse(job, stray, error,
                                "cannot go with %s, with which the model gives its own loss", own);
    return !sheaf_format_has_fields(job->data.files.format) ||
           sheaf_job_refuse(job, "data.format", error,
                            "cannot go with %s, as its lines have a label and no columns", own);
}

static bool complete_data(sheaf_job *job, GError **error) {
    sheaf_data_keys *data = &job->data;
    if (!g_strcmp0(data->files.delimiter, "\\t") || !g_strcmp0(data->files.delimiter, "tab"))
        g_strlcpy(data->files.delimiter, "\t", 2);
    if (data->files.delimiter && strpbrk(data->files.delimiter, "\"\r\n"))
        return sheaf_job_refuse(job, "data.delimiter", error,
                                "cannot hold a quote or a line break");
    const char *decimal = data->files.decimal;
    if (decimal && !g_str_equal(decimal, ".") && !g_str_equal(decimal, ","))
        return sheaf_job_refuse(job, "data.decimal", error, "must be \".\" or \",\", in quotes");
    if (g_strv_contains((const char *const *)data->separators, ""))
        return sheaf_job_refuse(job, "data.multi_hot", error,
                                "needs a separator for each column, in quotes");
    return check_validation(job, error) && require(job, "data.train", error) &&
           check_own_loss(job, error) && sheaf_job_complete_libsvm(job, error) &&
           (data->label || job->tasks->len || sheaf_job_own_loss(job) ||
            require(job, "data.label", error)) &&
           (!data->positive || require(job, "data.positive", error)) &&
           sheaf_job_complete_tasks(job, error) && check_columns(job, error);
}

static bool check_model_keys(const sheaf_job *job, GError **error) {
    for (const sheaf_field *field = sheaf_job_fields; field->key; field++)
        if (g_str_has_prefix(field->key, "model.") && sheaf_job_gives(job, field->key) &&
            !sheaf_job_model_takes(job, field->key + strlen("model.")))
            return sheaf_job_refuse(job, field->key, error,
                                    job->onnx_path ? "cannot go with model.onnx"
                                                   : "needs model.onnx");
    return true;
}

const char *sheaf_job_rescaling_key(const sheaf_job *job) {
    return job->model.output_offset != 0  ? "model.output_offset"
           : job->model.output_scale != 1 ? "model.output_scale"
                                          : NULL;
}

static bool check_heads(const sheaf_job *job, GError **error) {
    const sheaf_model_options *model = &job->model;
    if (model->type == SHEAF_MODEL_MMOE && !model->hidden.count)
        return sheaf_job_refuse(job, "model.hidden", error,
                                "is empty, but mmoe's experts need a layer");
    if (sheaf_model_outputs(model) == 1) return true;
    if (model->type == SHEAF_MODEL_LR || model->type == SHEAF_MODEL_FM)
        return sheaf_job_refuse(job, "model.type", error,
                                "has no hidden layers to put heads on, so it gives one number, but "
                                "the tasks need %d; use wide_deep, deepfm, dcn_v2, dlrm or mmoe",
                                (int)sheaf_model_outputs(model));
    const char *rescaling = sheaf_job_rescaling_key(job);
    return !rescaling || sheaf_job_refuse(job, rescaling, error,
                                          "is for a model of one output, but the tasks need %d",
                                          (int)sheaf_model_outputs(model));
}

static bool check_depth(const sheaf_job *job, const char *key, sheaf_ints widths, GError **error) {
    return widths.count <= MOST_LAYERS ||
           sheaf_job_refuse(job, key, error, "may have %d layers at most", MOST_LAYERS);
}

static bool complete_model(sheaf_job *job, GError **error) {
    if (!check_model_keys(job, error) || (job->onnx_path && !sheaf_job_import(job, error)) ||
        !sheaf_job_make_schema(job, error))
        return false;
    sheaf_model_options *model = &job->model;
    model->seed = job->train.seed;
    guint fields = job->schema->id_features->len;
    if (job->onnx) return true;
    if (!require(job, "model.type", error)) return false;
    if (!fields && !model->numeric)
        return sheaf_job_refuse(job, "data.categorical", error,
                                "or data.numeric or features must name a column to learn from");
    if (model->type == SHEAF_MODEL_DLRM && fields == 1 && !model->numeric)
        return sheaf_job_refuse(job, "model.type", error,
                                "dlrm needs two features or more, as it learns from their pairs");
    return check_heads(job, error) && sheaf_job_complete_towers(job, error) &&
           check_depth(job, "model.hidden", model->hidden, error) &&
           check_depth(job, "model.bottom", model->bottom, error) &&
           check_depth(job, "model.tower", model->tower, error);
}

static bool check_optimizer(const sheaf_job *job, const sheaf_optimizer *optimizer,
                            GError **error) {
    const sheaf_rate_schedule *schedule = &optimizer->schedule;
    if (schedule->type == SHEAF_RATE_STEP && !schedule->step_size)
        return sheaf_job_refuse(job, "optimizer.schedule.step_size", error, "is missing");
    if (schedule->steps && schedule->steps <= schedule->warmup_steps)
        return sheaf_job_refuse(job, "optimizer.schedule.steps", error,
                                "must be above warmup_steps, which it includes");
    return optimizer->type != SHEAF_FTRL || optimizer->lr > 0 ||
           sheaf_job_refuse(job, "optimizer.lr", error, "must be above 0 for ftrl");
}

static bool complete_device(sheaf_job *job, GError **error) {
    static const char numbered[] = "cuda:";
    gint64 number = SHEAF_ANY_CARD;
    job->uses_card =
        g_str_equal(job->device, "cuda") ||
        (g_str_has_prefix(job->device, numbered) &&
         g_ascii_string_to_signed(job->device + strlen(numbered), 10, 0, INT16_MAX, &number, NULL));
    job->card = (int)number;
    return job->uses_card || g_str_equal(job->device, "cpu") ||
           sheaf_job_refuse(job, "runtime.device", error, "must be cpu, cuda or cuda:N, not \"%s\"",
                            job->device);
}

bool sheaf_job_complete(sheaf_job *job, GError **error) {
    return sheaf_job_check_following(job, error) && complete_data(job, error) &&
           complete_model(job, error) && sheaf_job_complete_cluster(job, error) &&
           complete_device(job, error) && check_optimizer(job, &job->objective.dense, error) &&
           check_optimizer(job, &job->objective.sparse, error);
}
