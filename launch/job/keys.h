/* The keys of a job file, and the rules that tie them together. */
#pragma once

#include "launch/job/field.h"
#include "launch/job/job.h"

/* Each ends with a NULL key. The first has fields of sheaf_job, and the second those of
 * sheaf_optimizer, with its type first. */
extern const sheaf_field sheaf_job_fields[], sheaf_optimizer_fields[];

sheaf_job sheaf_job_defaults(void);

/* Fills in what follows from other keys, and refuses keys that contradict each other. */
bool sheaf_job_complete(sheaf_job *job, GError **error);
/* The same for the keys that say how the job is split. */
bool sheaf_job_complete_cluster(sheaf_job *job, GError **error);

/* The same for data in libsvm or libffm. */
bool sheaf_job_complete_features(sheaf_job *job, GError **error);

static inline bool sheaf_job_gives(const sheaf_job *job, const char *key) {
    return sheaf_settings_get(job->settings, key) != NULL;
}

/* Opens the job's ONNX model, and sets the columns to read from its inputs. */
bool sheaf_job_import(sheaf_job *job, GError **error);

/* Whether a key under `model` is for an imported model, and not for a built-in one. */
bool sheaf_job_imports_with(const char *key);
