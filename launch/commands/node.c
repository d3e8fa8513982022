/* sheaf node */
#include "launch/commands/command.h"
#include "launch/coordinator/lead.h"
#include "launch/launchers/ssh_input.h"
#include "launch/processes/environment.h"
#include "launch/processes/this_platform.h"
#include "launch/processes/watchdog.h"
#include "rpc/address.h"

static bool read_role(const sheaf_arguments *arguments, sheaf_assignment *a, GError **error) {
    guint64 rank = 0;
    if (arguments->rank &&
        !g_ascii_string_to_unsigned(arguments->rank, 10, 0, INT32_MAX, &rank, NULL))
        return sheaf_refuse(error, "--rank must be a whole number, not \"%s\"", arguments->rank);
    a->task = -1;
    a->coordinates = g_str_equal(arguments->role, "coordinator");
    a->owner = (sheaf_owner){sheaf_role_named(arguments->role), arguments->rank ? (int)rank : -1};
    return a->coordinates || a->owner.role ||
           sheaf_refuse(error, "--role must be coordinator, worker or server, not \"%s\"",
                        arguments->role);
}

static bool read_assignment(const sheaf_arguments *arguments, sheaf_assignment *a, GError **error) {
    if (arguments->role) return read_role(arguments, a, error);
    if (arguments->rank) return sheaf_refuse(error, "--rank needs --role");
    g_auto(GStrv) environment = g_get_environ();
    return sheaf_assignment_read(a, environment, error) &&
           (a->source || sheaf_refuse(error, "node needs --role, or a launcher such as srun or "
                                             "mpirun to set its environment"));
}

static bool agree(const sheaf_assignment *a, const char *flag, const char *given,
                  const char *launched, GError **error) {
    return !given || !launched || g_str_equal(given, launched) ||
           sheaf_refuse(error, "%s is %s, but the launcher that set %s starts %s", flag, given,
                        a->source, launched);
}

/* Where only the number of tasks is known, the workers are those that are not servers. */
static sheaf_job *load_job(const sheaf_arguments *arguments, const sheaf_assignment *a,
                           GError **error) {
    sheaf_overrides overrides = arguments->overrides;
    if (!agree(a, "--workers", overrides.workers, a->workers, error) ||
        !agree(a, "--servers", overrides.servers, a->servers, error))
        return NULL;
    overrides.workers = overrides.workers ?: a->workers;
    overrides.servers = overrides.servers ?: a->servers;
    overrides.leaves_pipes = !a->coordinates && a->task != 0;
    sheaf_job *job = sheaf_job_load(arguments->operands[0], &overrides, error);
    if (!job) return NULL;
    if (a->tasks != 1 && !sheaf_settings_get(job->settings, "cluster.servers")) job->servers = 1;
    if (a->tasks && !sheaf_settings_get(job->settings, "cluster.workers"))
        job->workers = MAX(a->tasks - job->servers, 1);
    return job;
}

static bool check_post(const sheaf_job *job, const sheaf_supervisor_options *supervision,
                       bool coordinates, GError **error) {
    int count = (int)(supervision->owner.role == SHEAF_SERVER ? job->servers : job->workers);
    int port = 0;
    g_autofree char *host = supervision->coordinator
                                ? sheaf_address_split(supervision->coordinator, &port, error)
                                : NULL;
    if (supervision->coordinator && !host) return false;
    if (!job->servers && job->workers == 1 && !(coordinates && supervision->owner.role))
        return sheaf_job_refuse(job, "cluster.servers", error,
                                "is 0, but a cluster needs a server");
    if (!sheaf_job_check_size(job, error)) return false;
    return !supervision->owner.role || supervision->owner.rank < count ||
           sheaf_refuse(error, "--rank %d: the job has %d of that role", supervision->owner.rank,
                        count);
}

static int supervise(const sheaf_job *job, const sheaf_supervisor_options *supervision,
                     GError **error) {
    sheaf_platform platform = sheaf_this_platform();
    G_GNUC_UNUSED g_autoptr(sheaf_watchdog) watchdog =
        sheaf_watchdog_new(&platform, "the node", job->peer_timeout);
    return sheaf_supervise(&platform, job, supervision, &sheaf_signals_catch()->stop, error);
}

/* A pod's name may resolve only later, but a host that ssh has reached has its name already. */
static bool check_resolves(const char *coordinator, GError **error) {
    g_autoptr(GError) cause = NULL;
    g_autofree char *address = coordinator ? sheaf_address_resolve(coordinator, &cause) : NULL;
    return !cause || sheaf_fail(error, "%s; give --coordinator an address that all hosts can reach",
                                cause->message);
}

static int node(const sheaf_arguments *arguments, GError **error) {
    g_auto(sheaf_assignment) a = {0};
    if (!read_assignment(arguments, &a, error)) return 0;
    if (arguments->tethered) sheaf_ssh_input_follow();
    g_autoptr(sheaf_job) job = load_job(arguments, &a, error);
    if (!job || (a.task >= 0 && !sheaf_assignment_place(&a, sheaf_job_layout(job), error)))
        return 0;
    if (!arguments->coordinator && !sheaf_assignment_locate(&a, error)) return 0;
    const char *fallback = g_getenv("SHEAF_COORDINATOR");
    sheaf_supervisor_options supervision = {.owner = a.owner,
                       .coordinator = arguments->coordinator ?: a.coordinator ?: fallback && *fallback ? fallback : NULL,
                       .host = arguments->host ?: a.host,
                       .port = a.port,
                       .folder = arguments->out ?: "run",
                       .in_process = arguments->in_process};
    if (!check_post(job, &supervision, a.coordinates, error)) return 0;
    if (arguments->tethered && !a.coordinates && !check_resolves(supervision.coordinator, error))
        return 0;
    if (!a.coordinates) return supervise(job, &supervision, error);
    return sheaf_lead(job,
                      &(sheaf_lead_options){.folder = supervision.folder,
                                            .from = arguments->from,
                                            .metrics_host = arguments->host,
                                            .resume = arguments->resume,
                                            .in_process = supervision.in_process,
                                            .cluster = &supervision},
                      error);
}

const sheaf_command sheaf_command_node = {
    .name = "node",
    .operands = "JOB",
    .summary = "Run one process of a cluster, as the flags or the launcher's environment say.",
    .flags =
        "workers servers out set resume from in-process trace role rank coordinator host tethered",
    .run = node};
