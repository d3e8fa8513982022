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
#define SHEAF_RUN_TENSORBOARD "tensorboard"
#define SHEAF_RUN_TRACE "trace.json"

/* Whether a run writes a file or folder of this name. */
bool sheaf_folder_uses_name(const char *name);

/* The caller clears it. */
sheaf_checkpoints sheaf_folder_checkpoints(sheaf_storage *storage, const char *folder);

/* The stored job, as the folder has it now, even if another host has just written it. */
sheaf_job *sheaf_folder_load_job(const char *folder, GError **error);

/* NULL if the file `name` is missing, cannot be read or is not JSON. */
json_t *sheaf_folder_load(const char *folder, const char *name);

/* Saves `json` as the file `name`, and releases it. */
bool sheaf_folder_save(const char *folder, const char *name, json_t *json, GError **error);

/* An entry of cluster.json's `processes`. */
json_t *sheaf_cluster_entry(const char *role, int rank, const char *host, int pid);

/* Saves cluster.json, and releases `processes`. A job of one process has no `coordinator`. */
bool sheaf_folder_save_cluster(sheaf_storage *storage, const char *folder, const char *coordinator,
                               uint64_t session, json_t *processes, GError **error);

/* The address in cluster.json, or NULL. */
char *sheaf_folder_coordinator(sheaf_storage *storage, const char *folder);

/* Whether this is the folder of the coordinator that drew `session`. */
bool sheaf_folder_has_session(sheaf_storage *storage, const char *folder, uint64_t session);
