/* Applies cluster.placement, and keeps a job's two graphs' variables in the same processes. */
#pragma once

#include "launch/job/job.h"

/* Refuses a glob that matches nothing. */
bool sheaf_place_training(const sheaf_job *job, sheaf_graph *graph, GError **error);
/* Gives the evaluation graph's variables the owners that they have in training. A pipeline's stages
 * follow from those. */
bool sheaf_place_evaluation(const sheaf_job *job, sheaf_graph *graph, GError **error);
