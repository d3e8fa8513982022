/* Tells which of an inbox's files are new to a run. A file is known by its path and its bytes: one
 * that is touched, copied over with the same bytes, or renamed within the inbox is not new. */
#pragma once

#include "launch/follow/inbox.h"
#include "launch/follow/taken.h"

/* Starts zeroed, but for its first four fields. */
typedef struct {
    sheaf_inbox *inbox;
    sheaf_taken *taken;
    void (*warn)(void *data, const char *message);
    void *data;
    uint64_t listing; /* counts the lists of the inbox */
} sheaf_arrivals;

/* The new files, as sheaf_found_files in order of their paths; or NULL. */
GArray *sheaf_arrivals_find(sheaf_arrivals *arrivals);
