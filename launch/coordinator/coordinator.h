/* The coordinator's loop: it serves the control plane from before the data is read until the last
 * supervisor has left. */
#pragma once

#include "launch/coordinator/lead.h"
#include "launch/run/run.h"

/* The folder must be claimed. Gives the exit status. */
int sheaf_coordinate(const sheaf_run_setting *setting, sheaf_job *job, sheaf_inputs *inputs,
                     const sheaf_lead_options *options, GError **error);
