#include "launch/run/signals.h"

#include <glib.h>
#include <unistd.h>

/* `timeout` and others signal a process and then its group, which is one request. */
enum { ECHO_US = 100000 };

static sheaf_requests requests;
/* When it was first asked to stop: directly, and through another process that got the signal. One
 * that is sent to both comes both ways. */
static atomic_llong first_asked[2];

static void on_signal(int number, siginfo_t *info, void *context G_GNUC_UNUSED) {
    long long now = g_get_monotonic_time();
    long long before = 0;
    if (number == SHEAF_SIGNAL_CHECKPOINT)
        requests.saves++;
    else if (number == SHEAF_SIGNAL_STOP)
        atomic_compare_exchange_strong(&requests.stop, &(int){0}, number);
    else if (atomic_compare_exchange_strong(&first_asked[info->si_code == SI_QUEUE], &before, now))
        requests.stop = number;
    else if (now - before > ECHO_US)
        _exit(128 + number);
}

static void exit_by(int number) {
    _exit(128 + number);
}

static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

static void mask_endings(int how) {
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) sigaddset(&set, endings[i]);
    sigprocmask(how, &set, NULL);
}

void sheaf_signals_hold(void) {
    mask_endings(SIG_BLOCK);
}

void sheaf_signals_prepare(void) {
    for (size_t i = 0; getpid() == 1 && i < G_N_ELEMENTS(endings); i++)
        if (signal(endings[i], exit_by) == SIG_IGN) signal(endings[i], SIG_IGN);
    mask_endings(SIG_UNBLOCK);
    signal(SIGXFSZ, SIG_IGN); /* so that the write fails, and its file is named */
}

const sheaf_requests *sheaf_signals_catch(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SHEAF_SIGNAL_CHECKPOINT, SHEAF_SIGNAL_STOP};
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) sigaction(numbers[i], &action, NULL);
    signal(SIGPIPE, SIG_IGN); /* training outlives a closed pager */
    return &requests;
}

void sheaf_signal_pass_on(pid_t process, int number) {
    sigqueue(process, number, (union sigval){0});
}
