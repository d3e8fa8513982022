/* The job that a run's folder keeps in job.json, and what a resumed job may change of it. */
#pragma once

#include "launch/run/folder.h"

#define SHEAF_RUN_IMPORTED (SHEAF_RUN_MODEL "/imported.onnx")

/* The job of an existing run. */
sheaf_job *sheaf_stored_job_load(const char *folder, GError **error);

/* Has a job that resumes or starts from the run in `folder` read its cells and its model as that
 * run does. A run that cannot be read is left for resuming to report. */
void sheaf_stored_job_inherit(sheaf_job *job, const char *folder);

/* Saves the job, with a copy of the model that it imports. */
bool sheaf_stored_job_save(const char *folder, const sheaf_job *job, GError **error);

/* Refuses a job that would not continue the run in `folder`, whose job was `earlier`. */
bool sheaf_stored_job_check_continues(const sheaf_job *job, const sheaf_job *earlier,
                                      const char *folder, GError **error);
/* Refuses a job that could not start from that run's model and optimizer state. */
bool sheaf_stored_job_check_starts_from(const sheaf_job *job, const sheaf_job *earlier,
                                        const char *folder, GError **error);
