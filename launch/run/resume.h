/* Picks up a run where its last sound checkpoint left it. */
#pragma once

#include "launch/job/job.h"

/* Refuses a job that would not continue the folder's run. Sets `*manifest` to the checkpoint to go
 * on from, or leaves it NULL if there is none yet, and training starts anew. */
bool sheaf_resume_find(const sheaf_job *job, const char *folder, json_t **manifest, GError **error);

/* Drops what the run wrote after `step`, and appends the lines of the evaluations that are left. */
bool sheaf_resume_rewind(const char *folder, int64_t step, json_t *evaluations, GError **error);
