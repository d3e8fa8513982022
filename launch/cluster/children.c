/* A crew of child processes. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "graph/base/file.h"
#include "launch/cluster/crew.h"
#include "launch/run/folder.h"
#include "launch/run/machine.h"

typedef struct {
    sheaf_crew crew;
    sheaf_layout layout;
    int threads; /* of each worker */
    char *logs;
    GPid *pids; /* by process; 0 once it has been collected */
} family;

static char *log_path(const family *children, int index) {
    sheaf_label label = sheaf_layout_label(children->layout, index);
    return g_strdup_printf("%s/%s-%d.log", children->logs, sheaf_role_name(label.role), label.rank);
}

typedef struct {
    pid_t parent;
    cpu_set_t cores;
} setting;

/* Ctrl-C reaches the whole group, but only the coordinator acts on it. Under SCHED_BATCH a thread
 * that wakes does not preempt the one that woke it, which saves context switches. */
static void set_up_child(gpointer data) {
    const setting *s = data;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != s->parent) _exit(1);
    signal(SIGINT, SIG_IGN);
    sched_setaffinity(0, sizeof s->cores, &s->cores);
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
}

static bool spawn(family *children, int index, const char *folder, const char *coordinator,
                  GError **error) {
    sheaf_label label = sheaf_layout_label(children->layout, index);
    g_autofree char *program = g_file_read_link("/proc/self/exe", error);
    g_autofree char *out = g_canonicalize_filename(folder, NULL);
    g_autofree char *job = g_build_filename(out, SHEAF_RUN_JOB, NULL);
    g_autofree char *rank = g_strdup_printf("%d", label.rank);
    g_autofree char *threads = g_strdup_printf("runtime.threads=%d", children->threads);
    g_autofree char *path = log_path(children, index);
    const char *argv[] = {program,     "node",  job,     "--role", sheaf_role_name(label.role),
                          "--rank",    rank,    "--out", out,      "--coordinator",
                          coordinator, "--set", threads, NULL};
    setting child = {
        getpid(), label.role == SHEAF_WORKER
                      ? sheaf_machine_share(label.rank, children->layout.workers, children->threads)
                      : sheaf_machine_share(label.rank, children->layout.servers, 1)};
    if (!program) return false;
    int log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (log < 0) return sheaf_fail(error, "%s: %s", path, g_strerror(errno));
    g_auto(GStrv) environment =
        g_environ_setenv(g_get_environ(), "OPENBLAS_NUM_THREADS", "1", true);
    bool started =
        g_spawn_async_with_fds(NULL, (char **)argv, environment, G_SPAWN_DO_NOT_REAP_CHILD,
                               set_up_child, &child, &children->pids[index], -1, log, log, error);
    close(log);
    children->crew.running += started;
    return started;
}

static void children_free(sheaf_crew *crew) {
    family *children = (family *)crew;
    int count = sheaf_layout_size(children->layout);
    for (int i = 0; i < count; i++)
        if (children->pids[i]) kill(children->pids[i], SIGKILL);
    for (int i = 0; i < count; i++)
        while (children->pids[i] && waitpid(children->pids[i], NULL, 0) < 0 && errno == EINTR)
            continue;
    g_free(children->pids);
    g_free(children->logs);
    g_free(children);
}

static bool explain_end(const family *children, int index, int status, GError **error) {
    sheaf_label_text name = sheaf_label_name(sheaf_layout_label(children->layout, index));
    g_autofree char *path = log_path(children, index);
    if (WIFSIGNALED(status))
        return sheaf_fail(error, "%s was killed by signal %d (%s); its log is %s", name.text,
                          WTERMSIG(status), g_strsignal(WTERMSIG(status)), path);
    g_autofree char *log = NULL;
    g_file_get_contents(path, &log, NULL, NULL);
    const char *said = log ? g_strrstr(g_strchomp(log), "sheaf: ") : NULL;
    return sheaf_fail(error, "%s ended with status %d: %s%s", name.text, WEXITSTATUS(status),
                      said ? "" : "see ", said ? said + strlen("sheaf: ") : path);
}

/* A process that was killed is the cause of any that then gave up, so it is named first. */
static bool check(sheaf_crew *crew, GError **error) {
    family *children = (family *)crew;
    int culprit = -1;
    int worst = 0;
    for (int i = 0; i < sheaf_layout_size(children->layout); i++) {
        int status = 0;
        if (!children->pids[i] || waitpid(children->pids[i], &status, WNOHANG) <= 0) continue;
        children->pids[i] = 0;
        children->crew.running--;
        if (!status || (culprit >= 0 && (WIFSIGNALED(worst) || !WIFSIGNALED(status)))) continue;
        culprit = i;
        worst = status;
    }
    return culprit < 0 || explain_end(children, culprit, worst, error);
}

sheaf_crew *sheaf_children_start(const sheaf_job *job, const char *folder, const char *coordinator,
                                 GError **error) {
    sheaf_layout layout = sheaf_job_layout(job);
    family *children = g_new(family, 1);
    *children = (family){{check, children_free, 0, true},
                         layout,
                         sheaf_machine_threads(job, layout.workers),
                         g_build_filename(folder, SHEAF_RUN_LOGS, NULL),
                         g_new0(GPid, (size_t)sheaf_layout_size(layout))};
    g_autoptr(sheaf_crew) crew = &children->crew;
    if (!sheaf_folder_make(children->logs, error)) return NULL;
    for (int i = 0; i < sheaf_layout_size(layout); i++)
        if (!spawn(children, i, folder, coordinator, error)) return NULL;
    return sheaf_folder_save_cluster(folder, coordinator, layout, children->pids, error)
               ? g_steal_pointer(&crew)
               : NULL;
}
