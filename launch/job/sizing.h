/* The numbers of workers and servers that suit a job on one machine, for `--workers auto` and for
 * the closing hint. They follow from the job and the cores alone, so a rerun gets the same bits. */
#pragma once

#include "launch/job/job.h"

#define SHEAF_AUTO "auto"

/* `nodes` counts the NUMA nodes that those cores are in. With `keeps_servers`, it picks only the
 * workers. */
sheaf_size sheaf_job_size_for(const sheaf_job *job, int cores, int nodes, bool keeps_servers);

/* As sheaf_job_load, but --workers may be "auto". */
sheaf_job *sheaf_job_load_for_here(const char *path, const sheaf_overrides *overrides,
                                   GError **error);
