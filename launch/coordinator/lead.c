#include "launch/coordinator/lead.h"

#include "launch/coordinator/coordinator.h"
#include "launch/coordinator/keeper.h"
#include "launch/plan/lowering.h"
#include "launch/plan/memory.h"
#include "launch/processes/alone.h"
#include "launch/processes/descriptors.h"
#include "launch/processes/this_platform.h"
#include "launch/processes/watchdog.h"
#include "launch/run/claim.h"
#include "launch/run/folder.h"
#include "launch/run/prepare.h"
#include "launch/run/prometheus.h"
#include "launch/warm/warm_start.h"
#include "rpc/address.h"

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

static sheaf_prometheus *serve_metrics(const sheaf_run_setting *setting,
                                       const sheaf_lead_options *options, GError **error) {
    int *port = &options->succession->metrics_port;
    const char *host = options->metrics_host ?: SHEAF_LOOPBACK;
    *port = *port ?: (int)setting->job->metrics_port;
    sheaf_prometheus *server =
        sheaf_prometheus_new(setting->monitor, sheaf_host_to_listen_on(host), port, error);
    g_autofree char *address = sheaf_address_join(host, *port);
    if (server) sheaf_console_say(setting->console, "Metrics are at http://%s/metrics", address);
    return server;
}

int sheaf_lead_on(sheaf_platform *platform, sheaf_inputs *inputs, const sheaf_job *job,
                  const sheaf_lead_options *options, GError **error) {
    sheaf_succession first = {0};
    sheaf_lead_options own = *options;
    own.succession = options->succession ?: &first;
    sheaf_job sized = *job;
    if (own.succession->size.workers) {
        sized.workers = own.succession->size.workers;
        sized.servers = own.succession->size.servers;
    }
    sheaf_console console = sheaf_console_of(platform);
    g_autoptr(sheaf_monitor) monitor = sheaf_monitor_new(platform->clock);
    sheaf_run_setting setting = {.job = &sized,
                                 .folder = options->folder,
                                 .platform = platform,
                                 .console = &console,
                                 .monitor = monitor,
                                 .local = !options->cluster};
    g_autoptr(sheaf_prometheus) metrics =
        job->metrics_port >= 0 ? serve_metrics(&setting, &own, error) : NULL;
    g_autofree char *earlier_cluster = g_build_filename(options->folder, SHEAF_RUN_CLUSTER, NULL);
    if ((job->metrics_port >= 0 && !metrics) ||
        !sheaf_storage_remove(platform->storage, earlier_cluster, error))
        return 0;
    int status = needs_a_coordinator(job) ? sheaf_coordinate(&setting, &sized, inputs, &own, error)
                                          : run_alone(&setting, inputs, options->resume, error);
    sheaf_dataset_remove(platform->storage, options->folder);
    return status;
}

static sheaf_watchdog *watch(sheaf_platform *platform, const sheaf_job *job) {
    return sheaf_watchdog_new(platform, needs_a_coordinator(job) ? "the coordinator" : "worker:0",
                              job->peer_timeout);
}

/* Before the data is read, if the workers are to run on this host. CUDA does not survive a
 * fork, so the keeper must not do this. */
static bool check_card(const sheaf_job *job, const sheaf_lead_options *options, GError **error) {
    if (!job->uses_card || (options->cluster && needs_a_coordinator(job)) ||
        sheaf_card_check(job->card, error))
        return true;
    g_prefix_error(error, "%s: runtime.device is %s, but ",
                   sheaf_settings_origin(job->settings, "runtime.device"), job->device);
    return false;
}

static int lead_here(const sheaf_job *job, const sheaf_lead_options *options, GError **error) {
    if (!check_card(job, options, error)) return 0;
    sheaf_platform platform = sheaf_this_platform();
    G_GNUC_UNUSED g_autoptr(sheaf_watchdog) watchdog = watch(&platform, job);
    sheaf_file_inputs inputs = sheaf_file_inputs_of((sheaf_input_options){
        .job = job,
        .folder = options->folder,
        .from = options->from,
        .resume = options->resume,
        .memory = options->cluster && needs_a_coordinator(job) ? SHEAF_MEMORY_OF_ANY_CLUSTER
                                                               : sheaf_memory_available(),
        .console = sheaf_console_of(&platform)});
    return sheaf_lead_on(&platform, &inputs.inputs, job, options, error);
}

/* The keeper holds the claim, so that the folder is never free between two coordinators. It has no
 * watchdog's thread while it forks. */
static int claim_and_lead(const sheaf_job *job, const sheaf_lead_options *options, GError **error) {
    sheaf_platform platform = sheaf_this_platform();
    sheaf_console console = sheaf_console_of(&platform);
    sheaf_watchdog *watchdog = watch(&platform, job);
    sheaf_folder_claim *claim = sheaf_folder_claim_new(options->folder, options->resume, error);
    sheaf_watchdog_free(watchdog);
    if (!claim) return 0;
    sheaf_lead_options own = *options;
    int status = needs_a_coordinator(job) ? sheaf_keep(job, &console, &own.succession, error)
                                          : lead_here(job, options, error);
    if (own.succession) {
        sheaf_folder_claim_disown(claim);
        own.resume |= own.succession->lost_coordinators > 0;
        return lead_here(job, &own, error);
    }
    watchdog = watch(&platform, job);
    sheaf_folder_claim_free(claim);
    sheaf_watchdog_free(watchdog);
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
    return claim_and_lead(job, options, error);
}
