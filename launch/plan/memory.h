/* Whether a job fits in memory, judged before anything is allocated. */
#pragma once

#include "launch/job/job.h"

/* The bytes to allow where the machines are unknown. Below this, no size in a graph overflows. */
#define SHEAF_MEMORY_OF_ANY_CLUSTER 0x1p60

/* The machine's memory in bytes, or less where a control group limits it. */
double sheaf_memory_available(void);

/* Refuses a job whose processes together need more than `available` bytes, and says how much.
 * The nodes of `graph` have no owners yet. `rows` counts the training examples and `keys` their
 * distinct ids; both are 0 while unknown. */
bool sheaf_memory_check(const sheaf_job *job, const sheaf_graph *graph, int64_t rows, double keys,
                        double available, GError **error);

/* Bytes, for one process of each role. */
typedef struct {
    double worker, server;
    bool lacks_rows; /* some table grows with the data, and no tables.memory bounds it */
} sheaf_memory_needs;

/* Judges by the plan alone. */
bool sheaf_memory_estimate(const sheaf_job *job, sheaf_memory_needs *needs, GError **error);
