/* Runs a job to its end from the process that owns the run's folder. */
#pragma once

#include "launch/coordinator/succession.h"
#include "launch/processes/supervisor.h"
#include "launch/run/inputs.h"

typedef struct {
    const char *folder;
    const char *from; /* the run to start from, or NULL */
    bool resume, in_process;
    /* NULL for a local job, in which this process runs every supervisor. Otherwise the supervisors
     * come by themselves to its `coordinator`, and this process runs one for its `owner`, if that
     * has a role. */
    const sheaf_supervisor_options *cluster;
    const char *metrics_host;     /* NULL for loopback */
    sheaf_succession *succession; /* NULL unless a lost coordinator is started again */
} sheaf_lead_options;

/* Gives the exit status. The job first takes on the ways of any run that it goes on from. No
 * process of its own outlives the call. With a coordinator, it also returns in each child that was
 * one. */
int sheaf_lead(sheaf_job *job, const sheaf_lead_options *options, GError **error);

/* Runs a job as sheaf_lead does, but on any platform, in this process, and in a folder that is
 * already claimed. */
int sheaf_lead_on(sheaf_platform *platform, sheaf_inputs *inputs, const sheaf_job *job,
                  const sheaf_lead_options *options, GError **error);
