/* One incarnation of a worker or a server: it joins, connects, runs and reports, generation after
 * generation. */
#pragma once

#include <stdatomic.h>

#include "launch/processes/plans.h"
#include "launch/run/platform.h"

/* What its supervisor tells it. The job and its parsed data are in `folder`. */
struct sheaf_member_orders {
    const char *folder, *coordinator, *secret;
    const char *address; /* where it listens for tensors */
    sheaf_owner owner;
    uint64_t session; /* the coordinator's */
    uint32_t incarnation;
    int threads;
};

/* Loads and plans the job, and runs a member on this machine. `signal` may be NULL. */
bool sheaf_run_member(const sheaf_member_orders *orders, const atomic_int *signal, GError **error);

/* Plans the job at each size that it takes. */
typedef struct sheaf_planner {
    sheaf_plans *(*plan)(struct sheaf_planner *self, const sheaf_job *job, GError **error);
} sheaf_planner;

/* Runs a member on any platform, for a job that is already loaded. */
bool sheaf_run_member_on(sheaf_platform *platform, const sheaf_job *job, sheaf_planner *planner,
                         const sheaf_member_orders *orders, const atomic_int *signal,
                         GError **error);
