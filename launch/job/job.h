/* A job: each layer's options, read from a job file. docs/jobs.md describes the keys. */
#pragma once

#include <jansson.h>

#include "graph/onnx/model.h"
#include "launch/job/settings.h"
#include "optim/passes.h"
#include "worker/input/options.h"
#include "worker/schedule.h"

typedef enum { SHEAF_FUSION_PEER, SHEAF_FUSION_NONE } sheaf_fusion_kind;

typedef struct {
    GStrv train_files, valid_files; /* absolute paths or globs */
    double valid_fraction;
    sheaf_data_options data; /* as the job file gives it */
    sheaf_data_options
        rows; /* as files are read, with an imported model's columns; it borrows its lists */
    sheaf_model_options model;
    char *onnx_path;
    sheaf_binding *bindings;
    GStrv freeze, trainable;
    sheaf_onnx_model *onnx; /* NULL for a built-in model */
    sheaf_objective objective;
    sheaf_train_options train;
    int64_t log_every, keep_checkpoints;
    int64_t checkpoint_every; /* 0 to go by the clock */
    int64_t workers, servers;
    sheaf_fusion_kind fusion;
    sheaf_ints segments;
    double join_timeout, peer_timeout;
    int64_t max_restarts;
    bool encrypt;
    GStrv providers, force_dynamic;
    char *plan_path;
    int64_t threads; /* 0 to share out the cores */
    sheaf_settings *settings;
} sheaf_job;

/* What the command line changes. Any of them may be NULL. */
typedef struct {
    char *workers, *servers;
    GStrv set; /* of KEY=VALUE */
} sheaf_overrides;

/* Checks all that can be checked without the data. `overrides` may be NULL. */
sheaf_job *sheaf_job_load(const char *path, const sheaf_overrides *overrides, GError **error);
void sheaf_job_free(sheaf_job *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_job, sheaf_job_free)

/* A job file that spells out every default, so that it means the same to a later release. */
json_t *sheaf_job_json(const sheaf_job *job);

/* Equal for the same job on any machine, wherever that one mounts its files. */
uint64_t sheaf_job_digest(const sheaf_job *job);

/* Refuses with "origin: key ", then the cause. */
bool sheaf_job_refuse(const sheaf_job *job, const char *key, GError **error, const char *format,
                      ...) G_GNUC_PRINTF(4, 5);

static inline sheaf_layout sheaf_job_layout(const sheaf_job *job) {
    return (sheaf_layout){(int)job->workers, (int)job->servers, false};
}

/* The most rows that one worker has in a step. */
static inline int64_t sheaf_job_slice(const sheaf_job *job) {
    return (job->train.batch + job->workers - 1) / job->workers;
}
