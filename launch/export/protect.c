#include "launch/export/protect.h"

#include <string.h>

#include "launch/job/paths.h"
#include "launch/run/stored_job.h"

void sheaf_protect_model(sheaf_staging *staging, const sheaf_onnx_file *file) {
    g_auto(GStrv) locations = sheaf_onnx_locations(file);
    g_autofree char *folder = g_path_get_dirname(file->path);
    sheaf_staging_protect_copies(staging, file->path, "the imported model");
    for (GStrv location = locations; *location; location++) {
        g_autofree char *path = g_build_filename(folder, *location, NULL);
        sheaf_staging_protect_copies(staging, path, "the imported model's weights");
    }
}

/* Some of the files may be gone by now. */
static void protect_data(sheaf_staging *staging, char *const *patterns) {
    for (; patterns && *patterns; patterns++) {
        g_auto(GStrv) files = sheaf_paths_expand((char *[]){*patterns, NULL}, NULL);
        for (GStrv file = files; file && *file; file++)
            sheaf_staging_protect(staging, *file, "the job's data");
    }
}

void sheaf_protect_job(sheaf_staging *staging, const sheaf_job *job) {
    protect_data(staging, job->train_files);
    protect_data(staging, job->valid_files);
    if (job->onnx) sheaf_protect_model(staging, job->onnx->file);
    for (GStrv name = job->providers; *name; name++)
        if (strchr(*name, '/')) sheaf_staging_protect(staging, *name, "the job's plug-in");
}

static bool holds(const char *folder, const char *name) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return g_file_test(path, G_FILE_TEST_EXISTS);
}

static void protect_entry(sheaf_staging *staging, const char *folder, const char *name) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autofree char *what = g_strconcat("the run's own ", name, NULL);
    sheaf_staging_protect(staging, path, what);
}

/* An export may lie beside the imported model, whose folder has a natural name for that. */
void sheaf_protect_run(sheaf_staging *staging, const char *folder) {
    for (const char *const *name = sheaf_run_names; *name; name++)
        protect_entry(staging, folder,
                      g_str_equal(*name, SHEAF_RUN_MODEL) ? SHEAF_RUN_IMPORTED : *name);
}

void sheaf_protect_runs_around(sheaf_staging *staging, const char *path) {
    if (!path) return;
    for (g_autofree char *folder = sheaf_path_resolve(path); !g_str_equal(folder, "/");) {
        if (holds(folder, SHEAF_RUN_JOB) && holds(folder, SHEAF_RUN_CHECKPOINTS))
            sheaf_protect_run(staging, folder);
        g_autofree char *inner = folder;
        folder = g_path_get_dirname(inner);
    }
}
