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

static bool check_inputs(const sheaf_job *job, GError **error) {
    const sheaf_data_keys *data = &job->data;
    GStrv integers = (GStrv)job->onnx->integers->pdata;
    GStrv numerics = (GStrv)job->onnx->numerics->pdata;
    for (int i = 0; i < 2; i++) {
        GStrv columns = i ? numerics : integers;
        if (g_strv_contains((const char *const *)columns, data->label))
            return sheaf_job_refuse(job, "model.inputs", error, "names the label, \"%s\"",
                                    data->label);
        if (sheaf_job_lists_all_columns(job) &&
            !check_among(job, "model.inputs", columns, data->files.columns,
                         "is not in data.columns", error))
            return false;
    }
    if (job->features->len)
        return sheaf_job_refuse(job, "features", error,
                                "cannot go with model.onnx, whose model.inputs name columns");
    if (*data->multi_hot)
        return sheaf_job_refuse(job, "data.multi_hot", error,
                                "cannot go with model.onnx; give a list's ids a column each");
    return check_among(job, "data.numeric", data->numeric, numerics,
                       "feeds no float input of model.inputs", error) &&
           check_among(job, "data.categorical", data->categorical, integers,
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
    return job->loss->of_probability ||
           sheaf_job_refuse(job, "model.output", error,
                            "can be " PROBABILITY " only for loss: bce");
}

static void interpret_output(sheaf_job *job) {
    bool guesses = !job->output_kind && !job->predates_output_kind;
    bool is_probability =
        gives_output(job, PROBABILITY) || (guesses && sheaf_bounds_are_unit(job->onnx->output));
    const sheaf_loss *loss = job->loss;
    job->objective.head.loss = is_probability && loss->of_probability ? loss->of_probability : loss;
}

/* data.numeric lists the columns to transform. Without it, all are but those that hold ids. */
static void interpret_numbers(sheaf_job *job) {
    g_autoptr(GHashTable) listed = set_of(job->data.numeric);
    guint first = g_strv_length((GStrv)job->onnx->integers->pdata);
    for (guint i = 0; job->onnx->numerics->pdata[i]; i++) {
        sheaf_feature *number = sheaf_schema_feature(job->schema, first + i);
        bool is_cast_to_id = job->onnx->float_ids[i] && !job->predates_output_kind;
        bool is_amount =
            *job->data.numeric ? g_hash_table_contains(listed, number->name) : !is_cast_to_id;
        number->transform = is_amount ? job->data.numeric_transform : SHEAF_TRANSFORM_NONE;
        number->holds_id = is_cast_to_id && !is_amount;
    }
}

void sheaf_job_add_model_inputs(sheaf_job *job) {
    g_autoptr(GHashTable) narrow = set_of((GStrv)job->onnx->narrow->pdata);
    for (GStrv name = (GStrv)job->onnx->integers->pdata; *name; name++)
        sheaf_schema_add(job->schema,
                         (sheaf_feature){.type = &sheaf_feature_integer,
                                         .name = *name,
                                         .fits_int32 = g_hash_table_contains(narrow, *name)});
    for (GStrv name = (GStrv)job->onnx->numerics->pdata; *name; name++)
        sheaf_schema_add(
            job->schema,
            (sheaf_feature){.type = &sheaf_feature_number, .name = *name, .missing_is_zero = true});
    interpret_numbers(job);
}

void sheaf_job_predate_output_kind(sheaf_job *job) {
    job->predates_output_kind = true;
    interpret_output(job);
    interpret_numbers(job);
}

const char *sheaf_job_output_kind(const sheaf_job *job) {
    return job->objective.head.loss == job->loss ? LOGIT : PROBABILITY;
}

bool sheaf_job_import(sheaf_job *job, GError **error) {
    sheaf_onnx_options options = {job->onnx_path, job->bindings, job->freeze, job->trainable};
    job->onnx = sheaf_onnx_model_open(&options, error);
    if (!job->onnx) return false;
    interpret_output(job);
    return check_inputs(job, error) && check_output(job, error);
}

bool sheaf_job_imports_with(const char *key) {
    return g_strv_contains(
        (const char *[]){"onnx", "inputs", "output", "freeze", "trainable", NULL}, key);
}
