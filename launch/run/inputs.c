#include "launch/run/inputs.h"

#include "launch/run/dataset.h"
#include "launch/run/folder.h"
#include "launch/run/stored_job.h"
#include "launch/warm/account.h"

static bool check_continues(sheaf_inputs *self, GError **error) {
    sheaf_input_options *in = &((sheaf_file_inputs *)self)->options;
    g_autoptr(sheaf_job) earlier = sheaf_stored_job_load(in->folder, error);
    return earlier && sheaf_stored_job_check_continues(in->job, earlier, in->folder, error);
}

static bool parse_warm(sheaf_input_options *in, GError **error) {
    g_autoptr(sheaf_warm_start) start = sheaf_warm_start_open(in->job, in->folder, error);
    if (!start) return false;
    json_auto_t *details = sheaf_warm_start_details(start);
    sheaf_warm_start_report(start, sheaf_dataset_inherited(details), &in->console);
    return sheaf_dataset_prepare(in->job, in->folder, details, in->memory, error) &&
           sheaf_warm_start_keep_ids(start, in->folder, error);
}

/* A run that is resumed before its first checkpoint starts again from its copy of the other. */
static bool parse(sheaf_inputs *self, const json_t *resumed, GError **error) {
    sheaf_input_options *in = &((sheaf_file_inputs *)self)->options;
    if (resumed && in->from)
        sheaf_console_say(&in->console, "%s has a checkpoint of its own, so --from is not needed",
                          in->folder);
    if (!resumed && in->resume && sheaf_warm_start_exists(in->folder, in->from))
        return parse_warm(in, error);
    if (!resumed) sheaf_warm_start_remove(sheaf_disk(), in->folder);
    if (resumed || !in->from)
        return sheaf_dataset_prepare(in->job, in->folder, resumed, in->memory, error);
    if (sheaf_warm_start_copy(in->from, in->folder, error) && parse_warm(in, error)) return true;
    sheaf_warm_start_remove(sheaf_disk(), in->folder);
    return false;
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
    sheaf_input_options *in = &((sheaf_file_inputs *)self)->options;
    SHEAF_WAITING_FOR(sheaf_disk(), in->folder);
    return sheaf_stored_job_save(in->folder, in->job, error) &&
           sync_files_in(in->folder, SHEAF_RUN_MODEL, error) &&
           sync_files_in(in->folder, SHEAF_RUN_IDS, error);
}

static sheaf_inbox *follow(sheaf_inputs *self, const json_t *details, GError **error) {
    sheaf_input_options *in = &((sheaf_file_inputs *)self)->options;
    return sheaf_inbox_new(in->job, in->folder, details, error);
}

sheaf_file_inputs sheaf_file_inputs_of(sheaf_input_options options) {
    return (sheaf_file_inputs){
        .inputs = {.check_continues = check_continues,
                   .parse = parse,
                   .keep = keep,
                   .follow = follow},
        .options = options,
    };
}
