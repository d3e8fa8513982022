/* Time in seconds, and the threads that wait for it.
 *
 * Code that decides something by the time, or waits, is given a sheaf_clock, so that the tests can
 * run it in simulated time. Code that only measures calls sheaf_now. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <time.h>

/* Seconds on the system's monotonic clock. */
static inline double sheaf_now(void) {
    return (double)g_get_monotonic_time() / G_USEC_PER_SEC;
}

/* The time that all of this process's threads have run, in the kernel too. */
static inline double sheaf_cpu_time(void) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static inline void sheaf_sleep(double seconds) {
    g_usleep((gulong)(seconds * G_USEC_PER_SEC));
}

/* A flag that one thread sets and another waits for. A wait that finds it set also clears it, so an
 * event that starts set serves as a lock. */
typedef struct {
    bool set;
    GMutex lock;
    GCond changed;
} sheaf_event;

void sheaf_event_init(sheaf_event *event, bool set);
void sheaf_event_clear(sheaf_event *event);

#define SHEAF_FOREVER 1e9 /* seconds */

typedef struct sheaf_thread sheaf_thread;
typedef struct sheaf_clock sheaf_clock;

struct sheaf_clock {
    double (*now)(sheaf_clock *self);
    void (*sleep)(sheaf_clock *self, double seconds);
    /* Gives false if `seconds` pass before the event is set. */
    bool (*wait)(sheaf_clock *self, sheaf_event *event, double seconds);
    void (*set)(sheaf_clock *self, sheaf_event *event);
    /* Every thread that is started must be joined, which gives what `run` returned. */
    sheaf_thread *(*start)(sheaf_clock *self, const char *name, GThreadFunc run, void *data);
    void *(*join)(sheaf_clock *self, sheaf_thread *thread);
};

/* Real time and real threads. */
sheaf_clock *sheaf_system_clock(void);

static inline double sheaf_clock_now(sheaf_clock *clock) {
    return clock->now(clock);
}
