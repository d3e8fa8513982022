/* sheaf train */
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "launch/cluster/node.h"
#include "launch/commands/command.h"
#include "launch/plan/pipeline.h"
#include "launch/run/folder.h"
#include "launch/run/resume.h"
#include "ps/checkpoint.h"

static sheaf_requests requests;

/* The first SIGINT or SIGTERM ends the job in good order, and a second ends it at once. */
static void on_signal(int number) {
    if (number == SHEAF_SIGNAL_CHECKPOINT)
        requests.saves++;
    else if (number == SHEAF_SIGNAL_STOP)
        atomic_compare_exchange_strong(&requests.stop, &(int){0}, number);
    else if (atomic_exchange(&requests.stop, number))
        _exit(128 + number);
}

static void catch_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SHEAF_SIGNAL_CHECKPOINT, SHEAF_SIGNAL_STOP};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) sigaction(numbers[i], &action, NULL);
    signal(SIGPIPE, SIG_IGN); /* training outlives a closed pager */
}

static const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}

static void announce(const sheaf_job *job, const sheaf_schedule *schedule) {
    g_autoptr(GString) parameters = g_string_new(NULL);
    if (job->onnx) sheaf_initializers_print(job->onnx->initializers, parameters);
    fputs(parameters->str, stderr);
    fprintf(stderr, "Training on %" PRId64 " row%s for %" PRId64 " step%s, ", schedule->rows,
            plural(schedule->rows), schedule->steps, plural(schedule->steps));
    if (job->servers)
        fprintf(stderr, "with %" PRId64 " worker%s and %" PRId64 " server%s\n", job->workers,
                plural(job->workers), job->servers, plural(job->servers));
    else
        fputs("in one process\n", stderr);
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

static bool train_in(const sheaf_job *job, const char *folder, const sheaf_arguments *arguments,
                     GError **error) {
    json_auto_t *resumed = NULL;
    if ((arguments->resume && !sheaf_resume_find(job, folder, &resumed, error)) ||
        !sheaf_dataset_prepare(job, folder, error))
        return false;
    catch_signals();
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
    if (!sheaf_resume_rewind(folder, step, error) || !sheaf_folder_save_job(folder, job, error))
        return false;
    g_autoptr(sheaf_journal) journal = sheaf_journal_new(job, folder, dataset, resumed, error);
    if (!journal) return false;
    announce(job, &journal->progress.schedule);
    if (step) fprintf(stderr, "Resuming after step %" PRId64 "\n", step);
    return job->servers ? sheaf_run_coordinator(journal, arguments->in_process, &requests, error)
                        : sheaf_run_alone(journal, &requests, error);
}

static int train(const sheaf_arguments *arguments, GError **error) {
    const char *folder = arguments->out ?: "run";
    g_autoptr(sheaf_job) job = sheaf_job_load(arguments->operands[0], &arguments->overrides, error);
    /* A job that cannot be planned is refused before its data is read. */
    g_autoptr(sheaf_graph) plan =
        job ? sheaf_pipeline_run(job, SHEAF_PROGRAM_TRAIN, NULL, NULL, error) : NULL;
    g_autoptr(sheaf_folder_claim) claim =
        plan ? sheaf_folder_claim_new(folder, arguments->resume, error) : NULL;
    if (!claim) return 0;
    g_clear_pointer(&plan, sheaf_graph_free);
    train_in(job, folder, arguments, error);
    sheaf_dataset_remove(folder);
    return requests.stop && requests.stop != SHEAF_SIGNAL_STOP ? 128 + requests.stop : 0;
}

const sheaf_command sheaf_command_train = {
    "train", "JOB", "Train the job on this machine, and leave the model in the run's folder.",
    "workers servers out set resume in-process", train};
