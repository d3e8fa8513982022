/* A supervisor, which is what `sheaf node` runs: it takes a place in a job, and keeps that worker
 * or server running. The coordinator says when to start it and when to replace it. */
#pragma once

#include <stdatomic.h>

#include "launch/job/job.h"
#include "launch/run/platform.h"

typedef struct {
    sheaf_owner owner;       /* a rank of -1 leaves the choice to the coordinator */
    const char *coordinator; /* or NULL, to read it from `folder` */
    const char *host; /* for peers to dial; NULL for the address that faces the coordinator */
    int port;         /* 0 for a free one */
    const char *folder;
    const char *secret; /* set only within the coordinator's process, whose folder this then is */
    bool in_process;
} sheaf_supervisor_options;

/* Gives the job's exit status. `signal` may be NULL. */
int sheaf_supervise(sheaf_platform *platform, const sheaf_job *job,
                    const sheaf_supervisor_options *options, const atomic_int *signal,
                    GError **error);
