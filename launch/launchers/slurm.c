/* Submits a batch script that runs a supervisor for each task, and shows the job's log until it
 * ends. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "launch/launchers/launcher.h"
#include "launch/launchers/shell.h"
#include "launch/run/console.h"
#include "launch/run/folder.h"
#include "launch/run/signals.h"

#define POLL_SECONDS 0.1

/* A directive is split at spaces, unless they are within quotes or after a backslash. */
static void add_directive(GString *script, const char *option) {
    bool plain = !strpbrk(option, " \t\"'\\#");
    g_string_append(script, plain ? "#SBATCH " : "#SBATCH \"");
    for (; *option; option++) {
        if (strchr("\"\\", *option)) g_string_append_c(script, '\\');
        g_string_append_c(script, *option);
    }
    g_string_append(script, plain ? "\n" : "\"\n");
}

/* Slurm reads patterns in the name of its own output file, so the shell opens the log. It signals
 * before the time limit, which saves a checkpoint. A job that it requeues goes on from that.
 *
 * srun answers SIGTERM by asking Slurm to kill its tasks, so it runs apart from the script's
 * processes, and hands its status back through a pipe. A SIGTERM to the script becomes a request to
 * stop. That is SIGUSR2, since the tasks may have had the SIGTERM too, and a second would end them.
 */
static GString *script_for(const sheaf_launch *launch, char *const *options, const char *log,
                           bool overcommit) {
    GString *script = g_string_new("#!/bin/sh\n#SBATCH --job-name=sheaf\n");
    g_string_append_printf(script, "#SBATCH --ntasks=%d\n",
                           sheaf_layout_size(sheaf_job_layout(launch->job)));
    if (launch->job->threads)
        g_string_append_printf(script, "#SBATCH --cpus-per-task=%d\n", (int)launch->job->threads);
    if (overcommit) add_directive(script, "--overcommit");
    g_string_append(script, "#SBATCH --signal=TERM@120\n#SBATCH --output=/dev/null\n");
    for (; options && *options; options++) add_directive(script, *options);
    g_autofree char *logs = g_path_get_dirname(log);
    g_autofree char *quoted_logs = g_shell_quote(logs);
    g_autofree char *quoted_log = g_shell_quote(log);
    g_autoptr(GString) command = sheaf_launch_command(launch);
    g_string_append_printf(
        script,
        "mkdir -p %s\n"
        "exec >>%s 2>&1\n"
        "stop() {\n"
        "    trap '' TERM\n"
        "    scancel --quiet --signal=USR2 \"$SLURM_JOB_ID\"\n"
        "    wait\n"
        "    exit 143\n"
        "}\n"
        "trap stop TERM\n"
        "(\n"
        "    trap '' TERM\n"
        "    status=$(setsid --fork sh -c 'srun \"$@\" >&2; echo $?' srun \\\n"
        "        --cpus-per-task=\"${SLURM_CPUS_PER_TASK:-1}\" --kill-on-bad-exit \\\n"
        "        %s ${SLURM_RESTART_COUNT:+--resume})\n"
        "    exit \"${status:-1}\"\n"
        ") &\n"
        "wait $!\n",
        quoted_logs, quoted_log, command->str);
    return script;
}

static bool would_run(const char *script) {
    sheaf_tool sbatch;
    int unread = memfd_create("sbatch", MFD_CLOEXEC);
    bool started = sheaf_tool_start(&sbatch, (const char *[]){"sbatch", "--test-only", NULL},
                                    unread, unread, NULL);
    if (started) sheaf_tool_feed(&sbatch, script);
    close(unread);
    return started && !sheaf_tool_wait(&sbatch);
}

static void show_more(FILE *log) {
    char block[4096];
    clearerr(log);
    for (size_t bytes; (bytes = fread(block, 1, sizeof block, log));)
        fwrite(block, 1, bytes, stderr);
}

/* Cancelling would leave a running job only KillWait seconds to save, so that is signalled. */
static void cancel(const char *id) {
    static const char *const ways[][2] = {{"--state=RUNNING", "--signal=TERM"},
                                          {"--state=PENDING", NULL}};
    for (size_t i = 0; i < G_N_ELEMENTS(ways); i++) {
        sheaf_tool scancel;
        if (sheaf_tool_start(
                &scancel, (const char *[]){"scancel", "--quiet", id, ways[i][0], ways[i][1], NULL},
                -1, -1, NULL))
            sheaf_tool_wait(&scancel);
    }
}

static int follow(sheaf_tool *sbatch, int said, FILE *log, const char *path, GError **error) {
    const sheaf_requests *requests = sheaf_signals_catch();
    char id[64] = "";
    for (bool ended = false, told = false; !ended; show_more(log)) {
        sheaf_sleep(POLL_SECONDS);
        ended = sheaf_tool_has_ended(sbatch);
        if (!*id && pread(said, id, sizeof id - 1, 0) > 0) {
            id[strspn(id, G_CSET_DIGITS)] = '\0';
            if (*id) fprintf(stderr, "Submitted Slurm job %s; its log is %s\n", id, path);
        }
        if (requests->stop && *id && !told) {
            cancel(id);
            told = true;
        }
    }
    if (requests->stop) return sheaf_signal_status(requests->stop);
    if (sbatch->status == sheaf_signal_status(SIGTERM))
        fprintf(stderr, "Slurm job %s was stopped\n", id);
    else if (sbatch->status)
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_FAILED,
                    *id ? "Slurm job %s failed" : "sbatch refused the job%s", id);
    return sbatch->status;
}

static int submit(const char *script, const char *path, GError **error) {
    g_autofree char *logs = g_path_get_dirname(path);
    if (!sheaf_storage_make_folder(sheaf_disk(), logs, error)) return 0;
    FILE *log = fopen(path, "a+e");
    if (!log) return sheaf_fail(error, "%s: cannot write the log", path);
    fseek(log, 0, SEEK_END);
    int said = memfd_create("sbatch", MFD_CLOEXEC);
    int status = 0;
    sheaf_tool sbatch;
    if (sheaf_tool_start(&sbatch, (const char *[]){"sbatch", "--parsable", "--wait", NULL}, said,
                         -1, error)) {
        sheaf_tool_feed(&sbatch, script);
        status = follow(&sbatch, said, log, path, error);
    }
    close(said);
    fclose(log);
    return status;
}

int sheaf_launch_slurm(const sheaf_launch *launch, char *const *options, GError **error) {
    for (char *const *option = options; option && *option; option++)
        if (**option != '-' || strpbrk(*option, "\r\n"))
            return sheaf_refuse(error,
                                "--sbatch takes one of sbatch's options, like --sbatch=--time=60");
    g_autofree char *log = g_build_filename(launch->folder, SHEAF_RUN_LOGS, "slurm.log", NULL);
    g_autoptr(GString) script = script_for(launch, options, log, false);
    if (launch->dry_run) {
        fputs(script->str, stdout);
        return 0;
    }
    /* Slurm would keep a job that no set of its nodes can hold waiting for ever. */
    g_autoptr(GString) crowded = script_for(launch, options, log, true);
    bool crowds = !would_run(script->str) && would_run(crowded->str);
    if (crowds)
        sheaf_warn("the cluster has too few CPUs for the job, so its tasks will share them");
    return submit(crowds ? crowded->str : script->str, log, error);
}
