/* One incarnation of a worker or a server: it joins, connects, runs and reports, generation after
 * generation. */
#pragma once

#include <stdatomic.h>

#include "launch/processes/plans.h"
#include "launch/run/platform.h"

/* What its supervisor tells it. The job and its parsed data are in `folder`. */
struct sheaf_member_orders {
    const char *folder, *coordinator, *secret;
    const char *address; /* to take tensors at */
    sheaf_owner owner;
    uint32_t incarnation;
    int threads;
};

/* `signal` may be NULL. */
bool sheaf_run_member(const sheaf_member_orders *orders, const atomic_int *signal, GError **error);

/* The same on any platform, once the job is loaded and planned. */
bool sheaf_run_member_on(sheaf_platform *platform, const sheaf_job *job, const sheaf_plans *plans,
                         const sheaf_member_orders *orders, const atomic_int *signal,
                         GError **error);
