/* Whether a job fits in memory, judged before anything is allocated. */
#pragma once

#include "launch/job/job.h"

/* Below this, no size in a graph overflows. */
#define SHEAF_MEMORY_OF_ANY_CLUSTER 0x1p60

/* The machine's memory in bytes, or less where a control group limits it. */
double sheaf_memory_available(void);

/* Refuses a job whose processes together need more than `available` bytes, and says how much.
 * `graph` is not yet labelled. `rows` counts the training examples and `keys` their distinct ids;
 * both are 0 while unknown. */
bool sheaf_memory_check(const sheaf_job *job, const sheaf_graph *graph, int64_t rows, double keys,
                        double available, GError **error);
