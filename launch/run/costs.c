#include "launch/run/costs.h"

#include <ftw.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/machine.h"
#include "launch/run/folder.h"

/* Nothing but steps, on one thread and over TCP, as between hosts. A saved plan would be for
 * another layout. */
static const char *const settings[] = {"train.steps=300",
                                       "train.epochs=300",
                                       "train.early_stopping=null",
                                       "train.checkpoint_every=null",
                                       "data.valid=null",
                                       "data.valid_fraction=null",
                                       "runtime.threads=1",
                                       "runtime.plan=null",
                                       "runtime.trace=false",
                                       "cluster.transport=tcp",
                                       NULL};

static GPtrArray *command_for(const sheaf_job *job, const char *path,
                              const sheaf_overrides *overrides, const char *folder) {
    int64_t workers = sheaf_estimate_trial_workers(job);
    int64_t slice = (job->train.batch + job->workers - 1) / job->workers;
    GPtrArray *words = g_ptr_array_new_null_terminated(0, g_free, true);
    g_ptr_array_add(words, sheaf_machine_program());
    g_ptr_array_add(words, g_strdup("train"));
    g_ptr_array_add(words, g_canonicalize_filename(path, NULL));
    g_ptr_array_add(words, g_strconcat("--out=", folder, NULL));
    g_ptr_array_add(words, g_strdup_printf("--workers=%" PRId64, workers));
    g_ptr_array_add(words, g_strdup("--servers=1"));
    for (GStrv given = overrides->set; given && *given; given++)
        g_ptr_array_add(words, g_strconcat("--set=", *given, NULL));
    for (const char *const *ours = settings; *ours; ours++)
        g_ptr_array_add(words, g_strconcat("--set=", *ours, NULL));
    g_ptr_array_add(words, g_strdup_printf("--set=train.batch=%" PRId64, workers * slice));
    return words;
}

static void set_up_child(gpointer parent) {
    sheaf_machine_die_with(*(const pid_t *)parent);
    signal(SIGINT, SIG_DFL);
}

/* Ctrl-C ends the trial alone, so that its folder is removed. */
static bool train(char **command, GError **error) {
    g_autofree char *said = NULL;
    int status = 0;
    sighandler_t before = signal(SIGINT, SIG_IGN);
    bool ran = g_spawn_sync(NULL, command, NULL, G_SPAWN_STDOUT_TO_DEV_NULL, set_up_child,
                            &(pid_t){getpid()}, NULL, &said, &status, error);
    signal(SIGINT, before);
    if (!ran || !status) return ran;
    const char *cause = g_strrstr(g_strchomp(said), "sheaf: ");
    cause = cause ? cause + strlen("sheaf: ") : "it was stopped";
    return WIFEXITED(status) && WEXITSTATUS(status) == SHEAF_ERROR_INPUT
               ? sheaf_refuse(error, "%s", cause)
               : sheaf_fail(error, "the trial failed: %s", cause);
}

static double number_in(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

/* An epoch's last step may be short, so it counts in examples. */
static sheaf_costs costs_in(const json_t *summary, const sheaf_job *job) {
    const json_t *server = json_array_get(json_object_get(summary, "servers"), 0);
    const json_t *workers = json_object_get(summary, "workers");
    double count = (double)json_array_size(workers);
    double slices =
        number_in(summary, "examples") * (double)job->workers / (double)job->train.batch;
    double up = number_in(server, "bytes_received");
    sheaf_costs costs = {.workers = (int64_t)count,
                         .server_seconds = number_in(server, "cpu_seconds") * count / slices,
                         .bytes_up = up / slices,
                         .bytes_down =
                             (number_in(json_object_get(summary, "rpc"), "bytes") - up) / slices};
    for (size_t i = 0; i < json_array_size(workers); i++)
        costs.worker_seconds += number_in(json_array_get(workers, i), "cpu_seconds") / slices;
    return costs;
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED,
                        int kind G_GNUC_UNUSED, struct FTW *place G_GNUC_UNUSED) {
    return remove(path);
}

bool sheaf_costs_measure(const sheaf_job *job, const char *path, const sheaf_overrides *overrides,
                         sheaf_costs *costs, GError **error) {
    g_autofree char *folder = g_dir_make_tmp("sheaf-XXXXXX", error);
    if (!folder) return false;
    g_autoptr(GPtrArray) command = command_for(job, path, overrides, folder);
    fputs("Training briefly on this machine, to measure a step\n", stderr);
    bool trained = train((char **)command->pdata, error);
    json_auto_t *summary = sheaf_folder_load(folder, SHEAF_RUN_SUMMARY);
    if (trained) *costs = costs_in(summary, job);
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return trained;
}
