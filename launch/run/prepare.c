#include "launch/run/prepare.h"

#include <inttypes.h>

#include "launch/plan/explain.h"
#include "launch/run/folder.h"
#include "launch/run/resume.h"
#include "ps/checkpoint.h"

static const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}

static void announce(const sheaf_job *job, const sheaf_schedule *schedule) {
    g_autoptr(GString) parameters = g_string_new(NULL);
    if (job->onnx) sheaf_initializers_print(job->onnx->initializers, parameters);
    fputs(parameters->str, stderr);
    fprintf(stderr, "Training on %" PRId64 " row%s for %" PRId64 " step%s, ", schedule->rows,
            plural(schedule->rows), schedule->steps, plural(schedule->steps));
    if (job->servers || job->workers > 1)
        fprintf(stderr, "with %" PRId64 " worker%s and %" PRId64 " server%s\n", job->workers,
                plural(job->workers), job->servers, plural(job->servers));
    else
        fputs("in one process\n", stderr);
    sheaf_explain_idle_keys(job, sheaf_warn);
    if (job->train.steps > schedule->steps)
        sheaf_warn("train.epochs ends the job before train.steps does");
}

/* A step's rows follow from how many there are. */
static bool check_rows(const sheaf_job *job, const json_t *resumed, int64_t rows, GError **error) {
    int64_t before =
        json_integer_value(json_object_get(json_object_get(resumed, "details"), "rows"));
    return !before || before == rows ||
           sheaf_job_refuse(job, "data.train", error,
                            "has %" PRId64 " rows, but the run was trained on %" PRId64, rows,
                            before);
}

bool sheaf_run_prepare(const sheaf_job *job, const char *folder, bool resume, double memory,
                       sheaf_journal **journal, GError **error) {
    json_auto_t *resumed = NULL;
    if ((resume && !sheaf_resume_find(job, folder, &resumed, error)) ||
        !sheaf_dataset_prepare(job, folder, memory, error))
        return false;
    g_autoptr(sheaf_dataset) dataset = sheaf_dataset_open(job, folder, error);
    if (!dataset || !check_rows(job, resumed, dataset->train->count, error)) return false;
    int64_t step = sheaf_manifest_step(resumed);
    if (step >= sheaf_schedule_of(job->train, dataset->train->count).steps) {
        fprintf(stderr,
                "%s has already trained %" PRId64
                " steps; raise train.epochs or train.steps to go on\n",
                folder, step);
        return true;
    }
    *journal = sheaf_folder_save_job(folder, job, error)
                   ? sheaf_journal_new(job, folder, dataset, resumed, error)
                   : NULL;
    if (!*journal) return false;
    announce(job, &(*journal)->progress.schedule);
    if (step) fprintf(stderr, "Resuming after step %" PRId64 "\n", step);
    return true;
}
