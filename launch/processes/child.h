/* A member as its supervisor runs it: a child process, or a thread. Either has its own sockets and
 * its own copy of the job, so both compute the same bits. */
#pragma once

#include <sched.h>

#include "launch/processes/member.h"

struct sheaf_child {
    int pid;
    char *ending; /* NULL while it runs; then words like "was killed by signal 9" */
    bool killed;
    /* Returns as soon as it ends, or after `seconds`. */
    void (*wait)(sheaf_child *self, double seconds);
    /* Whether it has run at all since the last call. */
    bool (*was_busy)(sheaf_child *self);
    /* Kills a process that still runs. A thread ends once the coordinator refuses its calls. */
    void (*free)(sheaf_child *self);
};

static inline void sheaf_child_free(sheaf_child *child) {
    if (child) child->free(child);
}

/* The kernel kills the process if the thread that started it ends. */
sheaf_child *sheaf_child_spawn(const sheaf_member_orders *orders, const cpu_set_t *cores,
                               GError **error);
sheaf_child *sheaf_child_thread(const sheaf_member_orders *orders, GError **error);
