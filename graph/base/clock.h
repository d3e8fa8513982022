/* Time, in seconds. */
#pragma once

#include <glib.h>

/* From a clock that never goes back. */
static inline double sheaf_now(void) {
    return (double)g_get_monotonic_time() / G_USEC_PER_SEC;
}

static inline void sheaf_sleep(double seconds) {
    g_usleep((gulong)(seconds * G_USEC_PER_SEC));
}
