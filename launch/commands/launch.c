/* sheaf launch */
#include <stdlib.h>

#include "base/machine.h"
#include "data/files.h"
#include "launch/commands/command.h"
#include "launch/job/keys.h"
#include "launch/job/paths.h"
#include "launch/launchers/launcher.h"
#include "launch/plan/lowering.h"
#include "launch/run/claim.h"
#include "launch/run/secret.h"
#include "launch/warm/warm_start.h"
#include "rpc/address.h"

static bool check_flags(const sheaf_arguments *a, GError **error) {
    int port = 0;
    if ((a->hosts != NULL) + a->slurm + a->kubernetes != 1)
        return sheaf_refuse(error, "give one of --hosts FILE, --slurm and --kubernetes");
    if (a->sbatch && !a->slurm) return sheaf_refuse(error, "--sbatch needs --slurm");
    if ((a->image || a->volume) && !a->kubernetes)
        return sheaf_refuse(error, "--image and --volume need --kubernetes");
    if (a->host && !a->hosts) return sheaf_refuse(error, "--host needs --hosts");
    if (!a->coordinator) return true;
    g_autofree char *host = sheaf_address_split(a->coordinator, &port, error);
    return host && (a->hosts || sheaf_refuse(error, "--coordinator needs --hosts"));
}

/* The nodes get the count as a flag, so it must be within its key's bounds. */
static bool count_slots(sheaf_job *job, const char *key, const GPtrArray *slots, const char *file,
                        GError **error) {
    if (sheaf_job_gives(job, key)) return true;
    const sheaf_field *field = sheaf_job_fields;
    while (!g_str_equal(field->key, key)) field++;
    if (slots->len > field->most)
        return sheaf_refuse(error, "%s: its slots make %s %u, but that may be %.0f at most; set it",
                            file, key, slots->len, field->most);
    G_STRUCT_MEMBER(int64_t, job, field->offset) = slots->len;
    return true;
}

/* The data need not be visible from here, but no host could read it from a URL or a pipe. */
static bool check_local(const sheaf_job *job, const char *key, char *const *paths, GError **error) {
    for (; paths && *paths; paths++) {
        if (sheaf_files_is_pipe(*paths))
            return sheaf_job_refuse(
                job, key, error,
                "is a pipe, which other hosts cannot read; save its rows to shared storage");
        if (sheaf_path_check_local(*paths, error)) continue;
        g_prefix_error(error, "%s: %s: ", sheaf_settings_origin(job->settings, key), key);
        return false;
    }
    return true;
}

/* Counts that are not given follow from the host file. */
static sheaf_job *load_job(const sheaf_arguments *a, const sheaf_hosts *hosts, GError **error) {
    sheaf_overrides overrides = a->overrides;
    overrides.leaves_pipes = true;
    g_autoptr(sheaf_job) job = sheaf_job_load(a->operands[0], &overrides, error);
    if (!job || !check_local(job, "data.train", job->train_files, error) ||
        !check_local(job, "data.valid", job->valid_files, error))
        return NULL;
    if (!sheaf_job_gives(job, "cluster.servers")) job->servers = 1;
    if (a->kubernetes && !sheaf_job_gives(job, "cluster.on_term"))
        job->on_term = SHEAF_ON_TERM_LEAVE;
    if (hosts && !(count_slots(job, "cluster.workers", hosts->workers, a->hosts, error) &&
                   count_slots(job, "cluster.servers", hosts->servers, a->hosts, error)))
        return NULL;
    if (!job->servers && job->workers == 1 &&
        !sheaf_job_refuse(job, "cluster.servers", error, "is 0, but a cluster needs a server"))
        return NULL;
    g_autoptr(sheaf_graph) plan = sheaf_lower_job(job, SHEAF_PROGRAM_TRAIN, NULL, NULL, error);
    return plan ? g_steal_pointer(&job) : NULL;
}

/* As the job's own paths are anchored. */
static char *job_path(const char *given) {
    g_autofree char *named = g_path_get_dirname(given);
    g_autofree char *folder = realpath(named, NULL);
    g_autofree char *name = g_path_get_basename(given);
    return g_build_filename(folder, name, NULL);
}

static int launch(const sheaf_arguments *a, GError **error) {
    if (!check_flags(a, error)) return 0;
    g_autoptr(sheaf_hosts) hosts = a->hosts ? sheaf_hosts_read(a->hosts, error) : NULL;
    g_autoptr(sheaf_job) job = hosts || !a->hosts ? load_job(a, hosts, error) : NULL;
    g_autofree char *secret = NULL;
    if (!job || !sheaf_secret_given(&secret, error) ||
        (!a->dry_run && !sheaf_folder_check(a->out ?: "run", a->resume, error)))
        return 0;
    g_autofree char *job_file = job_path(a->operands[0]);
    g_autofree char *folder = g_canonicalize_filename(a->out ?: "run", NULL);
    g_autofree char *from = a->from ? g_canonicalize_filename(a->from, NULL) : NULL;
    /* Pods may see storage that this machine does not. */
    if (from && !a->dry_run && !a->kubernetes &&
        !sheaf_warm_start_settle(job, folder, a->resume, from, error))
        return 0;
    g_autofree char *program = g_strdup(a->program)
                                   ?: a->kubernetes ? g_strdup("sheaf")
                                                    : sheaf_machine_program();
    sheaf_launch l = {.job = job,
                      .job_file = job_file,
                      .folder = folder,
                      .program = program,
                      .set = a->overrides.set,
                      .secret = secret,
                      .from = from,
                      .host = a->host,
                      .resume = a->resume,
                      .in_process = a->in_process,
                      .dry_run = a->dry_run};
    return hosts ? sheaf_launch_ssh(&l, hosts, a->coordinator, error)
           : a->slurm
               ? sheaf_launch_slurm(&l, a->sbatch, error)
               : sheaf_launch_kubernetes(&l, a->image ?: "sheaf", a->volume ?: "sheaf", error);
}

const sheaf_command sheaf_command_launch = {
    .name = "launch",
    .operands = "JOB",
    .summary = "Train the job on a cluster: over ssh, under Slurm or on Kubernetes.",
    .flags = "workers servers out set resume from in-process trace hosts slurm kubernetes dry-run "
             "program coordinator host sbatch image volume",
    .run = launch};
