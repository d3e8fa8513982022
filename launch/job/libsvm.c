/* The part of a job that follows from libsvm or libffm data, which has fields and no columns. */
#include "data/formats/libsvm.h"
#include "data/files.h"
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
        if (job->leaves_pipes && sheaf_files_is_pipe(*path)) break;
        g_autoptr(sheaf_window) w = sheaf_window_open(*path, job->data.files.encoding, 1, NULL);
        if (!w || !sheaf_window_show(w, (size_t)left, NULL)) break;
        const char *end = sheaf_window_whole_lines(w);
        fields = MAX(fields, sheaf_libsvm_fields(w->at, end, &sheaf_format_libffm));
        left -= end - w->at;
    }
    return fields;
}

static bool check_keys(const sheaf_job *job, GError **error) {
    const sheaf_data_keys *data = &job->data;
    const char *stray = data->files.columns     ? "data.columns"
                        : data->files.delimiter ? "data.delimiter"
                        : data->weight          ? "data.weight"
                        : *data->numeric        ? "data.numeric"
                        : *data->categorical    ? "data.categorical"
                        : *data->multi_hot      ? "data.multi_hot"
                        : job->features->len    ? "features"
                        : job->tasks->len       ? "tasks"
                        : job->onnx_path        ? "model.onnx"
                                                : NULL;
    return !stray || sheaf_job_refuse(job, stray, error, "needs columns, which %s does not have",
                                      data->files.format->name);
}

bool sheaf_job_complete_libsvm(sheaf_job *job, GError **error) {
    sheaf_data_keys *data = &job->data;
    if (data->fields && data->files.format != &sheaf_format_libffm)
        return sheaf_job_refuse(job, "data.fields", error, "needs data.format: libffm");
    if (!sheaf_format_has_fields(data->files.format)) return true;
    if (!check_keys(job, error)) return false;
    if (!data->label) data->label = g_strdup("label");
    if (!data->fields && data->files.format == &sheaf_format_libffm)
        data->fields = count_fields(job);

    job->field_names = g_new0(char *, (size_t)data->fields + 2);
    for (int i = 0; i < MAX(data->fields, 1); i++)
        job->field_names[i] = sheaf_libsvm_column(data->files.format, i);
    job->model.pairs_within_bag = data->files.format == &sheaf_format_libsvm;
    return !g_strv_contains((const char *const *)job->field_names, data->label) ||
           sheaf_job_refuse(job, "data.label", error, "is the name of a field; leave it out");
}

void sheaf_job_add_fields(sheaf_job *job) {
    for (GStrv name = job->field_names; *name; name++)
        sheaf_schema_add(job->schema, (sheaf_feature){.type = &sheaf_feature_list,
                                                      .name = *name,
                                                      .weighted = true,
                                                      .pooling = SHEAF_POOL_SUM});
}
