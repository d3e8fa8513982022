/* From runtime.providers and runtime.plan to the Assign pass. */
#pragma once

#include "graph/exec/executor.h"
#include "graph/providers/provider.h"
#include "launch/job/job.h"

/* The reference provider takes whatever those listed leave. The environment variable SHEAF_ISA
 * (plain, avx2 or avx512) caps the instruction set of the fused one. `assignment`, unless NULL, is
 * zeroed, and gets the provider of each node that the graph now has. */
bool sheaf_providers_assign(const sheaf_job *job, sheaf_program program, sheaf_graph *graph,
                            const char **assignment, GError **error);
