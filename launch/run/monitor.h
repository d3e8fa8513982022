/* What is known of a running job as a whole and of each of its endpoints, for `sheaf status`, the
 * summary and Prometheus. Nothing is decided by it. One thread changes it, and any other must hold
 * its lock to read it. */
#pragma once

#include "base/clock.h"
#include "graph/ir/layout.h"
#include "rpc/control.h"
#include "rpc/transport.h"

typedef struct {
    int64_t step, total_steps; /* the latter is 0 if there is no end */
    int64_t examples, recoveries, steps_repeated;
    int64_t saved_step;
    double loss, examples_per_second;
} sheaf_job_figures;

typedef struct {
    int process; /* that has it */
    sheaf_copy_state state;
    bool is_complete;
    Sheaf__Usage *usage;     /* the latest of this generation, or NULL */
    double earlier_lateness; /* these two are as of the window's start */
    int64_t earlier_steps;
} sheaf_endpoint_figures;

typedef struct {
    GMutex lock;
    sheaf_clock *clock;
    sheaf_job_figures job;
    double saved_time; /* when `saved_step` last changed, or else when the job started */
    sheaf_layout layout;
    sheaf_endpoint_figures *endpoints;
    bool is_relaxed;
    double window_start;
    int straggler; /* the process that the others waited for in the last window, or -1 */
} sheaf_monitor;

sheaf_monitor *sheaf_monitor_new(sheaf_clock *clock);
void sheaf_monitor_free(sheaf_monitor *monitor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_monitor, sheaf_monitor_free)

/* A generation starts. Both lists are by endpoint, and are NULL in a job of one process. */
void sheaf_monitor_begin(sheaf_monitor *monitor, sheaf_layout layout, bool is_relaxed,
                         const uint32_t *processes, const uint32_t *states);
/* The process is lost, with every copy that it had. */
void sheaf_monitor_lose(sheaf_monitor *monitor, int process);
void sheaf_monitor_note_job(sheaf_monitor *monitor, sheaf_job_figures figures);
void sheaf_monitor_note_usage(sheaf_monitor *monitor, const Sheaf__Usage *usage);

/* The usage of the primary of a process's part, or NULL if it has yet to report any. */
const Sheaf__Usage *sheaf_monitor_primary(const sheaf_monitor *monitor, int index);
/* The rows in all the tables of that part. */
uint64_t sheaf_monitor_rows(const sheaf_monitor *monitor, int index);
/* The fewest complete copies of any part that holds variables. */
int sheaf_monitor_copies(const sheaf_monitor *monitor);
