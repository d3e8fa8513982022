#include "launch/node/child.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <poll.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "graph/base/file.h"
#include "launch/run/folder.h"
#include "launch/run/machine.h"
#include "launch/run/secret.h"

typedef struct {
    pid_t parent;
    const cpu_set_t *cores;
} setting;

/* Ctrl-C must not end the child before it can catch signals. Under SCHED_BATCH a thread that wakes
 * does not preempt the one that woke it, which saves context switches. */
static void set_up_child(gpointer data) {
    const setting *s = data;
    sheaf_machine_die_with(s->parent);
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    sched_setaffinity(0, sizeof *s->cores, s->cores);
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
}

static bool spawn(sheaf_child *child, const sheaf_orders *orders, const cpu_set_t *cores, int input,
                  GError **error) {
    g_autofree char *program = sheaf_machine_program();
    g_autofree char *rank = g_strdup_printf("%d", orders->label.rank);
    g_autofree char *life = g_strdup_printf("%u", orders->life);
    g_autofree char *threads = g_strdup_printf("%d", orders->threads);
    const char *argv[] = {program,
                          "member",
                          orders->folder,
                          sheaf_role_name(orders->label.role),
                          rank,
                          life,
                          threads,
                          orders->coordinator,
                          orders->address,
                          NULL};
    int log = open(child->log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (log < 0) return sheaf_fail(error, "%s: %s", child->log, g_strerror(errno));
    g_auto(GStrv) environment =
        g_environ_setenv(g_environ_setenv(g_get_environ(), "OPENBLAS_NUM_THREADS", "1", true),
                         SHEAF_TOKEN, orders->secret, true);
    bool started = g_spawn_async_with_fds(
        NULL, (char **)argv, environment, G_SPAWN_DO_NOT_REAP_CHILD, set_up_child,
        &(setting){getpid(), cores}, &child->pid, input, log, log, error);
    close(log);
    return started;
}

sheaf_child *sheaf_child_spawn(const sheaf_orders *orders, const cpu_set_t *cores, GError **error) {
    g_autofree char *logs = g_build_filename(orders->folder, SHEAF_RUN_LOGS, NULL);
    int ends[2];
    if (!sheaf_folder_make(logs, error) || !g_unix_open_pipe(ends, FD_CLOEXEC, error)) return NULL;
    sheaf_child *child = g_new(sheaf_child, 1);
    *child = (sheaf_child){.log = g_strdup_printf("%s/%s-%d.log", logs,
                                                  sheaf_role_name(orders->label.role),
                                                  orders->label.rank),
                           .lifeline = ends[1]};
    if (!spawn(child, orders, cores, ends[0], error)) g_clear_pointer(&child, sheaf_child_free);
    close(ends[0]);
    return child;
}

typedef struct {
    sheaf_orders orders;
    GStringChunk *texts;
    int lifeline;
} errand;

static gpointer run_errand(gpointer data) {
    g_autofree errand *e = data;
    GError *error = NULL;
    sheaf_run_member(&e->orders, NULL, &error);
    g_string_chunk_free(e->texts);
    close(e->lifeline);
    return error;
}

sheaf_child *sheaf_child_thread(const sheaf_orders *orders, GError **error) {
    int ends[2];
    if (!g_unix_open_pipe(ends, FD_CLOEXEC, error)) return NULL;
    errand *e = g_new(errand, 1);
    *e = (errand){*orders, g_string_chunk_new(256), ends[0]};
    const char **texts[] = {&e->orders.folder, &e->orders.coordinator, &e->orders.secret,
                            &e->orders.address};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        *texts[i] = g_string_chunk_insert(e->texts, *texts[i]);
    sheaf_child *child = g_new(sheaf_child, 1);
    *child = (sheaf_child){getpid(), .thread = g_thread_new("member", run_errand, e),
                           .lifeline = ends[1]};
    return child;
}

static char *explain_end(const sheaf_child *child, int status) {
    if (WIFSIGNALED(status))
        return g_strdup_printf("was killed by signal %d (%s); its log is %s", WTERMSIG(status),
                               g_strsignal(WTERMSIG(status)), child->log);
    g_autofree char *log = NULL;
    g_file_get_contents(child->log, &log, NULL, NULL);
    const char *said = log ? g_strrstr(g_strchomp(log), "sheaf: ") : NULL;
    return g_strdup_printf("ended with status %d: %s%s", WEXITSTATUS(status), said ? "" : "see ",
                           said ? said + strlen("sheaf: ") : child->log);
}

static void collect(sheaf_child *child) {
    if (child->thread) {
        g_autoptr(GError) failure = g_thread_join(child->thread);
        child->ending = g_strconcat("ended: ", failure ? failure->message : "done", NULL);
        return;
    }
    int status = 0;
    while (waitpid(child->pid, &status, 0) < 0 && errno == EINTR) continue;
    child->ending = explain_end(child, status);
    child->killed = WIFSIGNALED(status);
}

void sheaf_child_wait(sheaf_child *child, double seconds) {
    struct pollfd closed = {child->ending ? -1 : child->lifeline, 0, 0};
    if (poll(&closed, 1, (int)(seconds * 1000)) > 0) collect(child);
}

void sheaf_child_free(sheaf_child *child) {
    if (!child) return;
    if (child->pid && !child->ending) {
        if (!child->thread) kill(child->pid, SIGKILL);
        collect(child);
    }
    close(child->lifeline);
    g_free(child->ending);
    g_free(child->log);
    g_free(child);
}
