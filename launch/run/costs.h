/* Measures what a job's step costs, by training it briefly on this machine. */
#pragma once

#include "launch/plan/estimate.h"

/* `job` is what `path` and `overrides` load. The trial leaves nothing behind. */
bool sheaf_costs_measure(const sheaf_job *job, const char *path, const sheaf_overrides *overrides,
                         sheaf_costs *costs, GError **error);
