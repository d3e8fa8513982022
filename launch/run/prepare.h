/* Everything between a job file and its first step. */
#pragma once

#include "launch/run/journal.h"

/* Finds the checkpoint to resume from, parses the data, and saves the job, all in the claimed
 * `folder`. The job may use `memory` bytes in all. `*journal` stays NULL if no step is left. */
bool sheaf_run_prepare(const sheaf_job *job, const char *folder, bool resume, double memory,
                       sheaf_journal **journal, GError **error);
