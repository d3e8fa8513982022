/* The keys of a job file, and the rules that tie them together. */
#pragma once

#include "launch/job/field.h"
#include "launch/job/job.h"

/* Each ends with a NULL key. They have the fields of sheaf_job, of sheaf_optimizer, of
 * sheaf_feature and of sheaf_task. An optimizer's and a feature's start with its type. */
extern const sheaf_field sheaf_job_fields[], sheaf_optimizer_fields[], sheaf_feature_fields[],
    sheaf_task_fields[];

/* Reads the field into `owner`, if the job gives its key after `section`. */
bool sheaf_job_read_field(const sheaf_job *job, const char *section, const sheaf_field *field,
                          void *owner, GError **error);

sheaf_job sheaf_job_defaults(void);

/* Fills in what follows from other keys, and refuses keys that contradict each other. */
bool sheaf_job_complete(sheaf_job *job, GError **error);
/* The same for the keys that say how the job is split. */
bool sheaf_job_check_following(const sheaf_job *job, GError **error);
bool sheaf_job_complete_cluster(sheaf_job *job, GError **error);

/* The same for data in libsvm or libffm. */
bool sheaf_job_complete_libsvm(sheaf_job *job, GError **error);

/* Whether data.columns has every column that the job may name. It need not where the training data
 * may have partitions, so the reading then checks the names. */
bool sheaf_job_lists_all_columns(const sheaf_job *job);

/* Reads the section `features`. */
bool sheaf_job_read_features(sheaf_job *job, GError **error);
/* That section with its defaults spelled out, or NULL if it is empty. */
json_t *sheaf_job_features_json(const sheaf_job *job);

/* Reads the section `tasks`. */
bool sheaf_job_read_tasks(sheaf_job *job, GError **error);
/* Makes the heads, from those tasks or else from data.label and loss. */
bool sheaf_job_complete_tasks(sheaf_job *job, GError **error);
/* That section with its defaults spelled out, or NULL if it is empty. */
json_t *sheaf_job_tasks_json(const sheaf_job *job);
/* The whole key of one of a task's keys. The caller frees it. */
char *sheaf_task_key(const sheaf_task *task, const char *key);
bool sheaf_job_has_label(const sheaf_job *job, const char *column);

/* Makes the schema, once the model is imported. The next two add its features for libsvm or libffm,
 * and for an imported model. */
bool sheaf_job_make_schema(sheaf_job *job, GError **error);
void sheaf_job_add_fields(sheaf_job *job);
void sheaf_job_add_model_inputs(sheaf_job *job);

/* Tells each feature its towers, before the schema is arranged. */
bool sheaf_job_mark_towers(sheaf_job *job, GError **error);
/* Completes a two_tower model's options, after that. */
bool sheaf_job_complete_towers(sheaf_job *job, GError **error);
int64_t sheaf_job_tower_width(const sheaf_job *job, sheaf_tower tower);

/* The key that shifts or scales a built-in model's output, or NULL if none does. */
const char *sheaf_job_rescaling_key(const sheaf_job *job);

static inline bool sheaf_job_gives(const sheaf_job *job, const char *key) {
    return sheaf_settings_get(job->settings, key) != NULL;
}

/* Opens the job's ONNX model, and checks its inputs against the data's keys. */
bool sheaf_job_import(sheaf_job *job, GError **error);

/* Whether a key under `model` is for the job's kind of model: an imported or a built-in one. */
bool sheaf_job_model_takes(const sheaf_job *job, const char *key);
