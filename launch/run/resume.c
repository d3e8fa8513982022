#include "launch/run/resume.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "launch/run/folder.h"
#include "launch/run/progress.h"
#include "launch/run/stored_job.h"
#include "ps/checkpoint.h"

bool sheaf_resume_find(const sheaf_job *job, const char *folder, json_t **manifest,
                       GError **error) {
    g_autofree char *checkpoints = g_build_filename(folder, SHEAF_RUN_CHECKPOINTS, NULL);
    if (!sheaf_checkpoint_latest(checkpoints)) return true;
    g_autoptr(sheaf_job) earlier = sheaf_stored_job_load(folder, error);
    if (!earlier || !sheaf_stored_job_check_continues(job, earlier, folder, error)) return false;
    *manifest = sheaf_checkpoint_find(checkpoints, INT64_MAX, sheaf_warn, error);
    return *manifest != NULL;
}

/* A line that a crash cut short goes too. */
static bool rewind_metrics(const char *folder, int64_t step, json_t *evaluations, GError **error) {
    g_autofree char *path = g_build_filename(folder, SHEAF_RUN_METRICS, NULL);
    g_autofree char *lines = NULL;
    if (!g_file_get_contents(path, &lines, NULL, NULL)) return true;
    const char *at = lines;
    for (const char *end; (end = strchr(at, '\n')); at = end + 1) {
        json_auto_t *line = json_loadb(at, (size_t)(end - at), 0, NULL);
        if (!line || json_integer_value(json_object_get(line, "step")) > step) break;
        if (json_object_get(line, "valid")) json_array_append(evaluations, line);
    }
    return !truncate(path, at - lines) || sheaf_fail(error, "%s: %s", path, g_strerror(errno));
}

bool sheaf_resume_rewind(const char *folder, int64_t step, json_t *evaluations, GError **error) {
    g_autofree char *checkpoints = g_build_filename(folder, SHEAF_RUN_CHECKPOINTS, NULL);
    g_autofree char *summary = g_build_filename(folder, SHEAF_RUN_SUMMARY, NULL);
    sheaf_checkpoint_rewind(checkpoints, step);
    unlink(summary);
    return rewind_metrics(folder, step, evaluations, error);
}
