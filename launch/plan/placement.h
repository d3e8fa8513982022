/* Applies cluster.placement, and keeps a job's two graphs' variables in the same processes. */
#pragma once

#include "launch/job/job.h"

/* Refuses a glob that matches nothing. */
bool sheaf_place_training(const sheaf_job *job, sheaf_graph *graph, GError **error);
/* Also for a pipeline, whose stages then follow from where training has its variables. */
bool sheaf_place_evaluation(const sheaf_job *job, sheaf_graph *graph, GError **error);
