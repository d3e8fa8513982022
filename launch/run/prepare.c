#include "launch/run/prepare.h"

#include <inttypes.h>

#include "graph/base/clock.h"
#include "launch/plan/explain.h"
#include "launch/run/folder.h"
#include "launch/run/resume.h"
#include "launch/run/stored_job.h"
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

static bool is_over(const sheaf_job *job, const char *folder, const json_t *resumed, int64_t rows) {
    sheaf_schedule schedule = sheaf_schedule_of(job->train, rows);
    int64_t step = sheaf_manifest_step(resumed);
    int64_t best = json_integer_value(json_object_get(json_object_get(resumed, "details"), "best"));
    json_auto_t *summary = sheaf_folder_load(folder, SHEAF_RUN_SUMMARY);
    bool early = summary && best && job->patience &&
                 (step - best) / schedule.steps_per_epoch >= job->patience;
    if (early || step >= schedule.steps)
        fprintf(stderr, "%s has already trained %" PRId64 " steps; raise %s to go on\n", folder,
                step, early ? "train.early_stopping" : "train.epochs or train.steps");
    return early || step >= schedule.steps;
}

bool sheaf_run_prepare(const sheaf_job *job, const char *folder, bool resume, double memory,
                       sheaf_journal **journal, GError **error) {
    json_auto_t *resumed = NULL;
    double since = sheaf_now();
    if ((resume && !sheaf_resume_find(job, folder, &resumed, error)) ||
        !sheaf_dataset_prepare(job, folder, memory, error))
        return false;
    g_autoptr(sheaf_dataset) dataset = sheaf_dataset_open(job, folder, error);
    if (!dataset || !check_rows(job, resumed, dataset->train->count, error)) return false;
    int64_t step = sheaf_manifest_step(resumed);
    if (is_over(job, folder, resumed, dataset->train->count)) return true;

    *journal = sheaf_stored_job_save(folder, job, error)
                   ? sheaf_journal_new(job, folder, dataset, resumed, error)
                   : NULL;
    if (!*journal) return false;
    (*journal)->reading_seconds = sheaf_now() - since;
    announce(job, &(*journal)->progress.schedule);
    if (step) fprintf(stderr, "Resuming after step %" PRId64 "\n", step);
    return true;
}
