/* Time, in seconds. */
#pragma once

#include <glib.h>
#include <time.h>

/* From a clock that never goes back. */
static inline double sheaf_now(void) {
    return (double)g_get_monotonic_time() / G_USEC_PER_SEC;
}

/* That all of this process's threads have run, in the kernel too. */
static inline double sheaf_cpu_time(void) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static inline void sheaf_sleep(double seconds) {
    g_usleep((gulong)(seconds * G_USEC_PER_SEC));
}
