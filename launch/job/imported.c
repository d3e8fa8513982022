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

/* For each of `names`, whether its being in `list` is `wanted`. */
static bool *flags_of(char *const *names, char *const *list, bool wanted) {
    g_autoptr(GHashTable) set = set_of(list);
    bool *flags = g_new0(bool, g_strv_length((GStrv)names) + 1);
    for (int i = 0; names[i]; i++) flags[i] = !g_hash_table_contains(set, names[i]) == !wanted;
    return flags;
}

static bool check_among(const sheaf_job *job, const char *key, char *const *names,
                        char *const *allowed, const char *otherwise, GError **error) {
    g_autoptr(GHashTable) set = set_of(allowed);
    for (; *names; names++)
        if (!g_hash_table_contains(set, *names))
            return sheaf_job_refuse(job, key, error, "names \"%s\", which %s", *names, otherwise);
    return true;
}

static bool check_inputs(const sheaf_job *job, GError **error) {
    const sheaf_data_options *data = &job->data;
    const sheaf_data_options *rows = &job->rows;
    for (int i = 0; i < 2; i++) {
        GStrv columns = i ? rows->numeric : rows->categorical;
        if (g_strv_contains((const char *const *)columns, data->label))
            return sheaf_job_refuse(job, "model.inputs", error, "names the label, \"%s\"",
                                    data->label);
        if (data->columns && !check_among(job, "model.inputs", columns, data->columns,
                                          "is not in data.columns", error))
            return false;
    }
    if (*data->multi_hot)
        return sheaf_job_refuse(job, "data.multi_hot", error,
                                "cannot go with model.onnx; give a list's ids a column each");
    return check_among(job, "data.numeric", data->numeric, rows->numeric,
                       "feeds no float input of model.inputs", error) &&
           check_among(job, "data.categorical", data->categorical, rows->categorical,
                       "feeds no integer input of model.inputs", error);
}

static bool gives_output(const sheaf_job *job, const char *kind) {
    return job->output_kind && !g_ascii_strcasecmp(job->output_kind, kind);
}

static bool check_output(const sheaf_job *job, GError **error) {
    if (!job->output_kind || gives_output(job, LOGIT)) return true;
    g_autofree char *quoted = sheaf_text_quote(job->output_kind, strlen(job->output_kind));
    if (!gives_output(job, PROBABILITY))
        return sheaf_job_refuse(job, "model.output", error,
                                "must be one of " LOGIT ", " PROBABILITY ", not %s", quoted);
    return sheaf_loss_list[job->loss]->of_probability ||
           sheaf_job_refuse(job, "model.output", error,
                            "can be " PROBABILITY " only for loss: bce");
}

/* Decides what the model's output is, and which of its float inputs' columns are ids. */
static void interpret_model(sheaf_job *job) {
    sheaf_data_options *rows = &job->rows;
    bool guesses = !job->output_kind && !job->predates_output_kind;
    bool is_probability =
        gives_output(job, PROBABILITY) || (guesses && sheaf_bounds_are_unit(job->onnx->output));
    const sheaf_loss *loss = sheaf_loss_list[job->loss];
    job->objective.head.loss = is_probability && loss->of_probability ? loss->of_probability : loss;
    rows->float_ids = job->predates_output_kind ? NULL : job->onnx->float_ids;
    g_free(rows->untransformed);
    rows->untransformed = *job->data.numeric
                              ? flags_of(rows->numeric, job->data.numeric, false)
                              : g_memdup2(rows->float_ids, job->onnx->numerics->len * sizeof(bool));
}

void sheaf_job_predate_output_kind(sheaf_job *job) {
    job->predates_output_kind = true;
    interpret_model(job);
}

const char *sheaf_job_output_kind(const sheaf_job *job) {
    return job->objective.head.loss == sheaf_loss_list[job->loss] ? LOGIT : PROBABILITY;
}

bool sheaf_job_import(sheaf_job *job, GError **error) {
    sheaf_onnx_options options = {job->onnx_path, job->bindings, job->freeze, job->trainable};
    job->onnx = sheaf_onnx_model_open(&options, error);
    if (!job->onnx) return false;
    sheaf_data_options *rows = &job->rows;
    rows->categorical = (GStrv)job->onnx->integers->pdata;
    rows->numeric = (GStrv)job->onnx->numerics->pdata;
    rows->narrow = flags_of(rows->categorical, (GStrv)job->onnx->narrow->pdata, true);
    interpret_model(job);
    return check_inputs(job, error) && check_output(job, error);
}

bool sheaf_job_imports_with(const char *key) {
    return g_strv_contains(
        (const char *[]){"onnx", "inputs", "output", "freeze", "trainable", NULL}, key);
}
