#include "launch/processes/child.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <poll.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/machine.h"
#include "launch/run/folder.h"
#include "launch/run/secret.h"

/* A process that is stuck in the kernel may outlive even SIGKILL, and is then left behind. */
#define DYING_SECONDS 1.0

typedef struct {
    sheaf_child interface;
    char *log;
    GThread *thread;
    int lifeline;             /* a pipe whose other end the child holds */
    struct timespec cpu_time; /* when it was last asked for */
} own_child;

static char *explain_end(const own_child *child, int status) {
    if (WIFSIGNALED(status))
        return g_strdup_printf("was killed by signal %d (%s); its log is %s", WTERMSIG(status),
                               g_strsignal(WTERMSIG(status)), child->log);
    SHEAF_WAITING_FOR(sheaf_disk(), child->log);
    g_autofree char *log = NULL;
    g_file_get_contents(child->log, &log, NULL, NULL);
    const char *said = log ? g_strrstr(g_strchomp(log), "sheaf: ") : NULL;
    return g_strdup_printf("ended with status %d: %s%s", WEXITSTATUS(status), said ? "" : "see ",
                           said ? said + strlen("sheaf: ") : child->log);
}

static void collect(own_child *child) {
    if (child->thread) {
        g_autoptr(GError) failure = g_thread_join(child->thread);
        child->interface.ending = g_strconcat("ended: ", failure ? failure->message : "done", NULL);
        return;
    }
    int status = 0;
    while (waitpid(child->interface.pid, &status, 0) < 0 && errno == EINTR) continue;
    child->interface.ending = explain_end(child, status);
    child->interface.killed = WIFSIGNALED(status);
}

static void wait_for_end(sheaf_child *self, double seconds) {
    own_child *child = (own_child *)self;
    struct pollfd closed = {self->ending ? -1 : child->lifeline, 0, 0};
    if (poll(&closed, 1, (int)(seconds * 1000)) > 0) collect(child);
}

static bool was_busy(sheaf_child *self) {
    own_child *child = (own_child *)self;
    struct timespec before = child->cpu_time;
    clockid_t clock = 0;
    if (!clock_getcpuclockid(self->pid, &clock)) clock_gettime(clock, &child->cpu_time);
    return child->cpu_time.tv_sec != before.tv_sec || child->cpu_time.tv_nsec != before.tv_nsec;
}

/* Freeing a large table takes a dying process a while, in which it is busy. */
static void kill_process(sheaf_child *self) {
    kill(self->pid, SIGKILL);
    do wait_for_end(self, DYING_SECONDS);
    while (!self->ending && was_busy(self));
}

static void child_free(sheaf_child *self) {
    own_child *child = (own_child *)self;
    if (self->pid && !self->ending) {
        if (child->thread)
            collect(child);
        else
            kill_process(self);
    }
    close(child->lifeline);
    g_free(self->ending);
    g_free(child->log);
    g_free(child);
}

static own_child *child_new(int lifeline) {
    own_child *child = g_new(own_child, 1);
    *child =
        (own_child){.interface = {.wait = wait_for_end, .was_busy = was_busy, .free = child_free},
                    .lifeline = lifeline};
    return child;
}

typedef struct {
    pid_t parent;
    const cpu_set_t *cores;
} setting;

/* A signal to the whole job must not end the child before it can catch signals. Under SCHED_BATCH a
 * thread that wakes does not preempt the one that woke it, which saves context switches. */
static void set_up_child(gpointer data) {
    const setting *s = data;
    sheaf_machine_die_with(s->parent);
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SHEAF_SIGNAL_STOP, SIG_IGN);
    signal(SHEAF_SIGNAL_CHECKPOINT, SIG_IGN);
    sched_setaffinity(0, sizeof *s->cores, s->cores);
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
}

static int open_log(const char *path) {
    sheaf_storage_refresh(sheaf_disk(), path);
    SHEAF_WAITING_FOR(sheaf_disk(), path);
    return open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
}

static bool spawn(own_child *child, const sheaf_member_orders *orders, const cpu_set_t *cores,
                  int input, GError **error) {
    g_autofree char *program = sheaf_machine_program();
    g_autofree char *rank = g_strdup_printf("%d", orders->owner.rank);
    g_autofree char *incarnation = g_strdup_printf("%u", orders->incarnation);
    g_autofree char *session = g_strdup_printf("%" G_GUINT64_FORMAT, orders->session);
    g_autofree char *threads = g_strdup_printf("%d", orders->threads);
    const char *argv[] = {program,
                          "member",
                          orders->folder,
                          sheaf_role_name(orders->owner.role),
                          rank,
                          incarnation,
                          threads,
                          orders->coordinator,
                          orders->address,
                          session,
                          NULL};
    int log = open_log(child->log);
    if (log < 0) return sheaf_fail(error, "%s: %s", child->log, g_strerror(errno));
    g_auto(GStrv) environment =
        g_environ_setenv(g_environ_setenv(g_get_environ(), "OPENBLAS_NUM_THREADS", "1", true),
                         SHEAF_TOKEN, orders->secret, true);
    bool started = g_spawn_async_with_fds(
        NULL, (char **)argv, environment, G_SPAWN_DO_NOT_REAP_CHILD, set_up_child,
        &(setting){getpid(), cores}, &child->interface.pid, input, log, log, error);
    close(log);
    return started;
}

/* A start needs four more descriptors for a moment. Threads take turns, so that a local job does
 * not need those for each of its processes. */
static GMutex spawning;

sheaf_child *sheaf_child_spawn(const sheaf_member_orders *orders, const cpu_set_t *cores,
                               GError **error) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) turn = g_mutex_locker_new(&spawning);
    g_autofree char *logs = g_build_filename(orders->folder, SHEAF_RUN_LOGS, NULL);
    int ends[2];
    if (!sheaf_storage_make_folder(sheaf_disk(), logs, error) ||
        !g_unix_open_pipe(ends, FD_CLOEXEC, error))
        return NULL;
    own_child *child = child_new(ends[1]);
    child->log = g_strdup_printf("%s/%s-%d.log", logs, sheaf_role_name(orders->owner.role),
                                 orders->owner.rank);
    bool started = spawn(child, orders, cores, ends[0], error);
    close(ends[0]);
    if (started) return &child->interface;
    child_free(&child->interface);
    return NULL;
}

typedef struct {
    sheaf_member_orders orders;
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

sheaf_child *sheaf_child_thread(const sheaf_member_orders *orders, GError **error) {
    int ends[2];
    if (!g_unix_open_pipe(ends, FD_CLOEXEC, error)) return NULL;
    errand *e = g_new(errand, 1);
    *e = (errand){*orders, g_string_chunk_new(256), ends[0]};
    const char **texts[] = {&e->orders.folder, &e->orders.coordinator, &e->orders.secret,
                            &e->orders.address};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        *texts[i] = g_string_chunk_insert(e->texts, *texts[i]);
    own_child *child = child_new(ends[1]);
    child->interface.pid = getpid();
    child->thread = g_thread_new("member", run_errand, e);
    return &child->interface;
}
