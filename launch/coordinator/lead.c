#include "launch/coordinator/lead.h"

#include "launch/coordinator/coordinator.h"
#include "launch/plan/lowering.h"
#include "launch/plan/memory.h"
#include "launch/processes/alone.h"
#include "launch/processes/descriptors.h"
#include "launch/processes/this_platform.h"
#include "launch/processes/watchdog.h"
#include "launch/run/claim.h"
#include "launch/run/folder.h"
#include "launch/run/prepare.h"
#include "launch/warm/warm_start.h"

static bool needs_a_coordinator(const sheaf_job *job) {
    return job->servers || job->workers > 1;
}

static int run_alone(const sheaf_run_setting *setting, sheaf_inputs *inputs, bool resume,
                     GError **error) {
    g_autoptr(sheaf_run) run = NULL;
    if (!sheaf_run_prepare(setting, inputs, resume, &run, error) || !run) return 0;
    const sheaf_requests *requests = setting->platform->catch_signals(setting->platform);
    sheaf_run_alone(run, requests, error);
    return sheaf_signal_status(requests->stop);
}

int sheaf_lead_on(sheaf_platform *platform, sheaf_inputs *inputs, const sheaf_job *job,
                  const sheaf_lead_options *options, GError **error) {
    sheaf_console console = sheaf_console_of(platform);
    sheaf_run_setting setting = {.job = job,
                                 .folder = options->folder,
                                 .platform = platform,
                                 .console = &console,
                                 .local = !options->cluster};
    g_autofree char *earlier_cluster = g_build_filename(options->folder, SHEAF_RUN_CLUSTER, NULL);
    if (!sheaf_storage_remove(platform->storage, earlier_cluster, error)) return 0;
    int status = needs_a_coordinator(job) ? sheaf_coordinate(&setting, inputs, options, error)
                                          : run_alone(&setting, inputs, options->resume, error);
    sheaf_dataset_remove(platform->storage, options->folder);
    return status;
}

int sheaf_lead(sheaf_job *job, const sheaf_lead_options *options, GError **error) {
    signal(SHEAF_SIGNAL_CHECKPOINT, SIG_IGN); /* until there is a model to save */
    if (!sheaf_warm_start_settle(job, options->folder, options->resume, options->from, error))
        return 0;
    /* A job that cannot be planned is refused before its data is read. */
    sheaf_graph *plan = sheaf_lower_job(job, SHEAF_PROGRAM_TRAIN, NULL, NULL, error);
    if (!plan) return 0;
    sheaf_graph_free(plan);
    if (needs_a_coordinator(job) &&
        !sheaf_descriptors_check_coordinator(sheaf_job_layout(job), !options->cluster,
                                             options->in_process, error))
        return 0;
    sheaf_platform platform = sheaf_this_platform();
    G_GNUC_UNUSED g_autoptr(sheaf_watchdog) watchdog = sheaf_watchdog_new(
        &platform, needs_a_coordinator(job) ? "the coordinator" : "worker:0", job->peer_timeout);
    g_autoptr(sheaf_folder_claim) claim =
        sheaf_folder_claim_new(options->folder, options->resume, error);
    sheaf_file_inputs inputs = sheaf_file_inputs_of((sheaf_input_options){
        .job = job,
        .folder = options->folder,
        .from = options->from,
        .resume = options->resume,
        .memory = options->cluster && needs_a_coordinator(job) ? SHEAF_MEMORY_OF_ANY_CLUSTER
                                                               : sheaf_memory_available(),
        .console = sheaf_console_of(&platform)});
    return claim ? sheaf_lead_on(&platform, &inputs.inputs, job, options, error) : 0;
}
