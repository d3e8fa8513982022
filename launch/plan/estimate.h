/* A step's time on a cluster, scaled from a trial on this machine. Each process is taken to have a
 * core like this machine's and a link of its own. docs/performance.md checks it against runs. */
#pragma once

#include "launch/job/job.h"

/* One step of a trial with a single server, whose workers have the job's slice. */
typedef struct {
    int64_t workers;
    double worker_seconds, server_seconds; /* of CPU time, with the kernel's and ZeroMQ's */
    double bytes_up, bytes_down;           /* from one worker, and back to it */
} sheaf_costs;

typedef struct {
    double gigabits; /* a second, in each direction */
    double latency;  /* one way, in seconds */
} sheaf_link_speed;

/* What a synchronous step goes through in turn. */
typedef enum { SHEAF_ON_WORKERS, SHEAF_ON_LINKS, SHEAF_ON_SERVERS, SHEAF_LEGS } sheaf_leg;

typedef struct {
    sheaf_link_speed link;
    double seconds[SHEAF_LEGS], step_seconds, examples_per_second;
    sheaf_leg bottleneck;
    const char *advice;
} sheaf_estimate;

/* Refuses a job whose step is not one round between workers and servers. */
bool sheaf_estimate_check(const sheaf_job *job, GError **error);

/* The workers that load a trial's server most like one of the job's. */
int64_t sheaf_estimate_trial_workers(const sheaf_job *job);

sheaf_estimate sheaf_estimate_of(const sheaf_job *job, const sheaf_costs *costs,
                                 sheaf_link_speed link);

void sheaf_estimate_print(const sheaf_estimate *estimate, GString *out);
json_t *sheaf_estimate_json(const sheaf_estimate *estimate);
