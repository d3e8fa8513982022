/* The part of a job that follows from libsvm or libffm data, which has fields and no columns. */
#include "data/formats/libsvm.h"
#include "data/text/window.h"
#include "launch/job/keys.h"
#include "launch/job/paths.h"

enum { SURVEYED_BYTES = 8 << 20 };

/* A file that cannot be read is reported once it is parsed. A node need not see it at all. */
static int64_t count_fields(const sheaf_job *job) {
    g_auto(GStrv) files = sheaf_paths_expand(job->train_files, NULL);
    int64_t fields = 1;
    ptrdiff_t left = SURVEYED_BYTES;
    for (GStrv path = files; path && *path && left > 0; path++) {
        g_autoptr(sheaf_window) w = sheaf_window_open(*path, job->data.encoding, 1, NULL);
        if (!w || !sheaf_window_show(w, (size_t)left, NULL)) break;
        const char *end = sheaf_window_whole_lines(w);
        fields = MAX(fields, sheaf_feature_fields(w->at, end, SHEAF_LIBFFM));
        left -= end - w->at;
    }
    return fields;
}

static bool check_keys(const sheaf_job *job, GError **error) {
    const sheaf_data_options *data = &job->data;
    const char *stray = data->columns        ? "data.columns"
                        : data->delimiter    ? "data.delimiter"
                        : data->weight       ? "data.weight"
                        : *data->numeric     ? "data.numeric"
                        : *data->categorical ? "data.categorical"
                        : *data->multi_hot   ? "data.multi_hot"
                        : job->onnx_path     ? "model.onnx"
                                             : NULL;
    return !stray || sheaf_job_refuse(job, stray, error, "needs columns, which %s does not have",
                                      data->format == SHEAF_LIBSVM ? "libsvm" : "libffm");
}

bool sheaf_job_complete_features(sheaf_job *job, GError **error) {
    sheaf_data_options *data = &job->data;
    if (data->fields && data->format != SHEAF_LIBFFM)
        return sheaf_job_refuse(job, "data.fields", error, "needs data.format: libffm");
    if (data->format == SHEAF_DELIMITED) return true;
    if (!check_keys(job, error)) return false;
    if (!data->label) data->label = g_strdup("label");
    if (!data->fields && data->format == SHEAF_LIBFFM) data->fields = count_fields(job);

    job->field_names = g_new0(char *, (size_t)data->fields + 2);
    for (int i = 0; i < data->fields; i++) job->field_names[i] = g_strdup_printf("field%d", i);
    if (!data->fields) job->field_names[0] = g_strdup("features");
    job->model.valued = true;
    job->model.loose = data->format == SHEAF_LIBSVM;
    return true;
}
