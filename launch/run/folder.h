/* A run's folder. docs/runs.md describes what it holds. */
#pragma once

#include "launch/job/job.h"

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

/* A claim on a folder for a new run, which keeps out other jobs for as long as it lasts. */
typedef struct sheaf_folder_claim sheaf_folder_claim;

/* Makes the folder. Refuses one that holds a run, unless `resuming`. */
sheaf_folder_claim *sheaf_folder_claim_new(const char *folder, bool resuming, GError **error);
/* Removes the folder again if the claim made it and it is still empty. */
void sheaf_folder_claim_free(sheaf_folder_claim *claim);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_folder_claim, sheaf_folder_claim_free)

/* Whether some job has a claim on it. */
bool sheaf_folder_in_use(const char *folder);

/* Refuses a folder that a new claim would be refused. */
bool sheaf_folder_check(const char *folder, bool resuming, GError **error);

/* NULL if the file `name` is missing or is not JSON. */
json_t *sheaf_folder_load(const char *folder, const char *name);

/* Saves `json` as the file `name`, and releases it. */
bool sheaf_folder_save(const char *folder, const char *name, json_t *json, GError **error);

/* An entry of cluster.json's `processes`. */
json_t *sheaf_cluster_entry(const char *role, int rank, const char *host, int pid);

/* Saves cluster.json, and releases `processes`. A job of one process has no `coordinator`. */
bool sheaf_folder_save_cluster(const char *folder, const char *coordinator, uint64_t session,
                               json_t *processes, GError **error);

/* The address in cluster.json, or NULL. */
char *sheaf_folder_coordinator(const char *folder);

/* Whether this is the folder of the coordinator that drew `session`. */
bool sheaf_folder_has_session(const char *folder, uint64_t session);
