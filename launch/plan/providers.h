/* From the names in runtime.providers to the Assign pass. */
#pragma once

#include "launch/job/job.h"

/* The reference provider takes whatever those listed leave. The environment variable SHEAF_ISA
 * (plain, avx2 or avx512) caps the instruction set of the fused one. */
bool sheaf_providers_assign(const sheaf_job *job, sheaf_graph *graph, GError **error);
