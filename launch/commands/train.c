/* sheaf train */
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "launch/cluster/node.h"
#include "launch/commands/command.h"
#include "launch/plan/pipeline.h"
#include "launch/run/folder.h"

static atomic_int caught; /* the signal that asked for a stop */

/* The first signal ends the job in good order, and a second ends it at once. */
static void on_signal(int number) {
    if (atomic_exchange(&caught, number)) _exit(128 + number);
}

static void catch_signals(void) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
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
        fputs("sheaf: warning: train.epochs ends the job before train.steps does\n", stderr);
}

static bool train_in(const sheaf_job *job, const char *folder, bool in_process, GError **error) {
    if (!sheaf_dataset_prepare(job, folder, error)) return false;
    catch_signals();
    g_autoptr(sheaf_dataset) dataset = sheaf_dataset_open(job, folder, error);
    if (!dataset || !sheaf_folder_save_job(folder, job, error)) return false;
    g_autoptr(sheaf_journal) journal = sheaf_journal_new(job, folder, dataset, error);
    if (!journal) return false;
    announce(job, &journal->progress.schedule);
    return job->servers ? sheaf_run_coordinator(journal, in_process, &caught, error)
                        : sheaf_run_alone(journal, &caught, error);
}

static int train(const sheaf_arguments *arguments, GError **error) {
    const char *folder = arguments->out ?: "run";
    g_autoptr(sheaf_job) job = sheaf_job_load(arguments->operands[0], &arguments->overrides, error);
    /* A job that cannot be planned is refused before its data is read. */
    g_autoptr(sheaf_graph) plan =
        job ? sheaf_pipeline_run(job, SHEAF_PROGRAM_TRAIN, NULL, NULL, error) : NULL;
    g_autoptr(sheaf_folder_claim) claim = plan ? sheaf_folder_claim_new(folder, error) : NULL;
    if (!claim) return 0;
    train_in(job, folder, arguments->in_process, error);
    sheaf_dataset_remove(folder);
    return caught ? 128 + caught : 0;
}

const sheaf_command sheaf_command_train = {
    "train", "JOB", "Train the job on this machine, and leave the model in the run's folder.",
    "workers servers out set in-process", train};
