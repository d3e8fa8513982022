/* Everything between a claimed folder and a job's first step. */
#pragma once

#include "launch/run/inputs.h"
#include "launch/run/run.h"

/* Finds where to go on from if it is to `resume`, has the data parsed and the job kept, and starts
 * the run. `*run` stays NULL if the folder's run is complete as it stands. */
bool sheaf_run_prepare(const sheaf_run_setting *setting, sheaf_inputs *inputs, bool resume,
                       sheaf_run **run, GError **error);
