/* A run's folder. docs/runs.md describes what it holds. */
#pragma once

#include "launch/job/job.h"
#include "ps/checkpoint.h"

#define SHEAF_RUN_JOB "job.json"
#define SHEAF_RUN_SUMMARY "summary.json"
#define SHEAF_RUN_METRICS "metrics.jsonl"
#define SHEAF_RUN_CLUSTER "cluster.json"
#define SHEAF_RUN_CHECKPOINTS "checkpoints"
#define SHEAF_RUN_LOGS "logs"
#define SHEAF_RUN_MODEL "model"
#define SHEAF_RUN_TOKEN "token"
#define SHEAF_RUN_BLOCKS "blocks"
#define SHEAF_RUN_IDS "ids"
#define SHEAF_RUN_FOLLOWED "followed.jsonl"
#define SHEAF_RUN_WARM_START "warm-start"
#define SHEAF_RUN_TENSORBOARD "tensorboard"
#define SHEAF_RUN_TRACE "trace.json"

/* Each of the names above, and then NULL. */
extern const char *const sheaf_run_names[];

/* The folder's checkpoints/. The caller clears the result. */
sheaf_checkpoints sheaf_folder_checkpoints(sheaf_storage *storage, const char *folder);

/* NULL if the file `name` is missing, cannot be read or is not JSON. */
json_t *sheaf_folder_load(const char *folder, const char *name);

/* An entry of cluster.json's `processes`. */
json_t *sheaf_cluster_entry(const char *role, int rank, const char *host, int pid);

/* Saves cluster.json, and releases `processes`. A job of one process has no `coordinator`. */
bool sheaf_folder_save_cluster(sheaf_storage *storage, const char *folder, const char *coordinator,
                               uint64_t session, json_t *processes, GError **error);

/* The address in cluster.json, or NULL. */
char *sheaf_folder_coordinator(sheaf_storage *storage, const char *folder);

/* Whether this is the folder of the coordinator that drew `session`. */
bool sheaf_folder_has_session(sheaf_storage *storage, const char *folder, uint64_t session);
