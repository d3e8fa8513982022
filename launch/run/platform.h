/* All that a coordinator, a supervisor or a member takes from the world around its process. The
 * program has one platform, and the tests' simulation has one for each simulated process. */
#pragma once

#include <sched.h>
#include <stdio.h>

#include "base/storage.h"
#include "launch/run/signals.h"
#include "rpc/network.h"

typedef struct sheaf_member_orders sheaf_member_orders; /* launch/processes/member.h */
typedef struct sheaf_child sheaf_child;                 /* launch/processes/child.h */
typedef struct sheaf_platform sheaf_platform;

struct sheaf_platform {
    sheaf_clock *clock;
    sheaf_storage *storage;
    sheaf_network *network;
    FILE *out, *err;
    const char *host;
    int pid;
    int cores;         /* as sheaf_machine_cores */
    int nodes;         /* as sheaf_machine_nodes */
    uint64_t cores_id; /* as sheaf_machine_cores_id */
    /* A random number other than 0. */
    uint64_t (*random_id)(sheaf_platform *self);
    /* As sheaf_signals_catch. */
    const sheaf_requests *(*catch_signals)(sheaf_platform *self);
    /* Starts a member as a process on `cores`, or without them as a thread. */
    sheaf_child *(*start_child)(sheaf_platform *self, const sheaf_member_orders *orders,
                                const cpu_set_t *cores, GError **error);
    /* Ends the process at once, with the message and status 1, whatever its other threads are in.
     */
    void (*abort)(sheaf_platform *self, const char *message);
};
