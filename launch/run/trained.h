/* A finished run's model, whole in this process. */
#pragma once

#include "launch/job/job.h"
#include "ps/checkpoint.h"
#include "worker/evaluate.h"

typedef struct {
    sheaf_job *job;
    sheaf_variables *variables;
    sheaf_pool *pool;
    sheaf_executor *forward;
    json_t *details;
} sheaf_trained;

/* The checkpoint of a run's model: the latest that is sound, or under early stopping the best one
 * that this names. Adds a warning to `warnings` for each that it has to pass over. */
sheaf_checkpoint *sheaf_trained_checkpoint(const sheaf_checkpoints *all, GPtrArray *warnings,
                                           GError **error);

sheaf_trained *sheaf_trained_open(const char *folder, GError **error);
void sheaf_trained_free(sheaf_trained *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_trained, sheaf_trained_free)

/* Passes every row's output to `sink`, in order. Nothing is passed unless all files are sound. */
bool sheaf_trained_apply(const sheaf_trained *model, char *const *patterns, bool labelled,
                         sheaf_output_sink sink, void *data, GError **error);
