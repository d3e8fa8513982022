/* Says in words how a job is split, and what that does to its answer. */
#pragma once

#include "launch/job/job.h"

/* A sentence or two for each choice that the job makes. */
GStrv sheaf_explain_split(const sheaf_job *job);
/* Warns where an imported model may not be read as its author meant. */
void sheaf_explain_doubts(const sheaf_job *job, void (*warn)(const char *message));
/* Warns of those doubts, and of each key that has no effect on this job. */
void sheaf_explain_idle_keys(const sheaf_job *job, void (*warn)(const char *message));
