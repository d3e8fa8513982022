/* What the user asks of a process by signal. */
#pragma once

#include <signal.h>
#include <stdatomic.h>

typedef struct {
    atomic_int stop;   /* the signal that asked it to save and end */
    atomic_uint saves; /* a count */
} sheaf_requests;

/* Unlike SIGINT and SIGTERM, this stop counts as success. */
enum { SHEAF_SIGNAL_CHECKPOINT = SIGUSR1, SHEAF_SIGNAL_STOP = SIGUSR2 };

/* Call it first. Signals then end the process even if it is a container's first, which the kernel
 * spares from every signal that it has no handler for. */
void sheaf_signals_prepare(void);

/* Before the program starts itself again: keeps those signals pending until it has prepared anew.
 */
void sheaf_signals_hold(void);

/* From here on the first SIGINT or SIGTERM is only noted, and a second ends the process. */
const sheaf_requests *sheaf_signals_catch(void);

/* For a handler, to give its signal to a child. If that has had it too, the two count as one. */
void sheaf_signal_pass_on(pid_t process, int number);

/* The exit status of a job that ended in good order after `signal`, which may be 0. */
static inline int sheaf_signal_status(int signal) {
    return signal && signal != SHEAF_SIGNAL_STOP ? 128 + signal : 0;
}
