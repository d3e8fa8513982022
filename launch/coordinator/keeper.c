#include "launch/coordinator/keeper.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/machine.h"
#include "data/files.h"
#include "launch/run/signals.h"

static const int passed_signals[] = {SIGINT, SIGTERM, SHEAF_SIGNAL_CHECKPOINT, SHEAF_SIGNAL_STOP};

static atomic_int coordinator; /* its pid, or 0 */
static atomic_int stop_signal;

static void pass_on(int number) {
    int saved = errno;
    if (number != SHEAF_SIGNAL_CHECKPOINT) stop_signal = number;
    if (coordinator) sheaf_signal_pass_on(coordinator, number);
    errno = saved;
}

static bool reads_a_pipe(char *const *paths) {
    for (; paths && *paths; paths++)
        if (sheaf_files_is_pipe(*paths)) return true;
    return false;
}

static bool count_loss(sheaf_succession *succession, const sheaf_job *job, int signal,
                       sheaf_console *console, GError **error) {
    g_autofree char *cause = g_strdup_printf("the coordinator was killed by signal %d (%s)", signal,
                                             g_strsignal(signal));
    if (reads_a_pipe(job->train_files) || reads_a_pipe(job->valid_files))
        return sheaf_fail(error, "%s, and a pipe cannot be read again", cause);
    succession->lost_coordinators++;
    return sheaf_succession_count_restart(succession, job, cause, console, error);
}

/* Signals wait while it forks, and the child gets back the handlers that the program had. */
static pid_t start_coordinator(void) {
    static struct sigaction original[G_N_ELEMENTS(passed_signals)];
    static bool is_passing;
    sigset_t held;
    sigset_t before;
    sigemptyset(&held);
    for (size_t i = 0; i < G_N_ELEMENTS(passed_signals); i++) sigaddset(&held, passed_signals[i]);
    sigprocmask(SIG_BLOCK, &held, &before);
    struct sigaction passing = {.sa_handler = pass_on, .sa_flags = SA_RESTART};
    for (size_t i = 0; !is_passing && i < G_N_ELEMENTS(passed_signals); i++)
        sigaction(passed_signals[i], &passing, &original[i]);
    is_passing = true;
    pid_t keeper = getpid();
    fflush(NULL);
    pid_t child = fork();
    coordinator = MAX(child, 0);
    for (size_t i = 0; !child && i < G_N_ELEMENTS(passed_signals); i++)
        sigaction(passed_signals[i], &original[i], NULL);
    if (!child) sheaf_machine_die_with(keeper);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return child;
}

/* These end a process only because someone means it to end. */
static bool is_a_request(int number) {
    return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT ||
           number == SIGPIPE || number == SHEAF_SIGNAL_STOP;
}

/* A container's first process also inherits the orphans of a lost coordinator. */
static int await_coordinator(void) {
    int status = 0;
    while (wait(&status) != coordinator && errno != ECHILD) continue;
    coordinator = 0;
    return status;
}

int sheaf_keep(const sheaf_job *job, sheaf_console *console, sheaf_succession **succession,
               GError **error) {
    sheaf_succession *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *succession = NULL;
    signal(SIGCHLD, SIG_DFL);
    for (;;) {
        pid_t child = shared == MAP_FAILED ? -1 : start_coordinator();
        if (child < 0)
            return sheaf_fail(error, "cannot start the coordinator: %s", g_strerror(errno));
        if (!child) {
            *succession = shared;
            return 0;
        }
        errno = 0;
        int status = await_coordinator();
        if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
        int number = WTERMSIG(status);
        if (is_a_request(number) || stop_signal) return 128 + number;
        if (!count_loss(shared, job, number, console, error)) return 0;
    }
}
