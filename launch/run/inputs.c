#include "launch/run/inputs.h"

#include "launch/run/dataset.h"
#include "launch/run/folder.h"
#include "launch/run/stored_job.h"

static bool check_continues(sheaf_inputs *self, GError **error) {
    const sheaf_file_inputs *in = (sheaf_file_inputs *)self;
    g_autoptr(sheaf_job) earlier = sheaf_stored_job_load(in->folder, error);
    return earlier && sheaf_stored_job_check_continues(in->job, earlier, in->folder, error);
}

static bool parse(sheaf_inputs *self, const json_t *resumed, GError **error) {
    const sheaf_file_inputs *in = (sheaf_file_inputs *)self;
    return sheaf_dataset_prepare(in->job, in->folder, resumed, in->memory, error);
}

static bool sync_files_in(const char *folder, const char *name, GError **error) {
    g_autofree char *parent = g_build_filename(folder, name, NULL);
    g_autoptr(GPtrArray) names = sheaf_storage_list(sheaf_disk(), parent, error);
    for (guint i = 0; names && i < names->len; i++) {
        g_autofree char *path = g_build_filename(parent, names->pdata[i], NULL);
        if (!sheaf_storage_sync(sheaf_disk(), path, error)) return false;
    }
    return names && (!names->len || sheaf_storage_sync(sheaf_disk(), parent, error));
}

static bool keep(sheaf_inputs *self, GError **error) {
    const sheaf_file_inputs *in = (sheaf_file_inputs *)self;
    SHEAF_WAITING_FOR(sheaf_disk(), in->folder);
    return sheaf_stored_job_save(in->folder, in->job, error) &&
           sync_files_in(in->folder, SHEAF_RUN_MODEL, error) &&
           sync_files_in(in->folder, SHEAF_RUN_IDS, error);
}

static sheaf_inbox *follow(sheaf_inputs *self, const json_t *details, GError **error) {
    const sheaf_file_inputs *in = (sheaf_file_inputs *)self;
    return sheaf_inbox_new(in->job, in->folder, details, error);
}

sheaf_file_inputs sheaf_file_inputs_of(const sheaf_job *job, const char *folder, double memory) {
    return (sheaf_file_inputs){
        .inputs = {.check_continues = check_continues,
                   .parse = parse,
                   .keep = keep,
                   .follow = follow},
        .job = job,
        .folder = folder,
        .memory = memory,
    };
}
