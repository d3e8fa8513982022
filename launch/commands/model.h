/* How the commands that use a trained model open the one that their arguments name. */
#pragma once

#include "launch/commands/command.h"
#include "launch/run/trained.h"

/* Adds to `wanted` what the flags ask of the model. */
bool sheaf_arguments_complete(const sheaf_arguments *arguments, sheaf_trained_options *wanted,
                              GError **error);

/* Does that, opens the run of the first operand, and warns of any doubts about its model. */
sheaf_trained *sheaf_arguments_open(const sheaf_arguments *arguments, sheaf_trained_options wanted,
                                    GError **error);
