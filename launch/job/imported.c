/* The part of a job that follows from its ONNX model: above all, which columns are read, and how.
 */
#include "launch/job/keys.h"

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

bool sheaf_job_import(sheaf_job *job, GError **error) {
    sheaf_onnx_options options = {job->onnx_path, job->bindings, job->freeze, job->trainable};
    job->onnx = sheaf_onnx_model_open(&options, error);
    if (!job->onnx) return false;
    sheaf_data_options *rows = &job->rows;
    rows->categorical = (GStrv)job->onnx->integers->pdata;
    rows->numeric = (GStrv)job->onnx->numerics->pdata;
    rows->narrow = flags_of(rows->categorical, (GStrv)job->onnx->narrow->pdata, true);
    if (*job->data.numeric) rows->untransformed = flags_of(rows->numeric, job->data.numeric, false);
    return check_inputs(job, error);
}

bool sheaf_job_imports_with(const char *key) {
    return g_strv_contains((const char *[]){"onnx", "inputs", "freeze", "trainable", NULL}, key);
}
