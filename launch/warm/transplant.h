/* Gives a process's variables their first values in a run that starts from another. */
#pragma once

#include "launch/warm/warm_start.h"
#include "ps/variables.h"

/* `variables` are as they were made, and may be any share of the model. */
bool sheaf_transplant(const sheaf_warm_start *start, const sheaf_variables *variables,
                      GError **error);
