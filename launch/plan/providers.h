/* From runtime.providers and runtime.plan to the Assign pass. */
#pragma once

#include "graph/exec/executor.h"
#include "graph/providers/provider.h"
#include "launch/job/job.h"

/* On a card, `cuda` picks first. The reference provider takes whatever those listed leave. The
 * environment variable SHEAF_ISA (plain, avx2 or avx512) caps the instruction set of the fused one.
 * `assignment`, unless NULL, is zeroed, and gets the provider of each node that the graph now has.
 */
bool sheaf_providers_assign(const sheaf_job *job, sheaf_program program, sheaf_graph *graph,
                            const char **assignment, GError **error);

/* Lets the job's providers take an imported model's function calls whole; see
 * sheaf_pass_offer_calls. */
bool sheaf_providers_offer_calls(const sheaf_job *job, sheaf_model *model, GError **error);

/* Gives the plug-ins that --plug-in names, which may be NULL, first pick of the job's nodes. */
bool sheaf_providers_put_first(sheaf_job *job, char *const *plug_ins, GError **error);
