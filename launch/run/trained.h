/* Builds a scorer from a run's folder. */
#pragma once

#include "launch/job/job.h"
#include "serve/scorer.h"

typedef struct {
    const char *folder; /* borrowed */
    sheaf_job *job;
    sheaf_scorer *scorer;
} sheaf_trained;

/* The checkpoint of a run's model: the latest that is sound, or under early stopping the best one
 * that this names. Adds a warning to `warnings` for each that it has to pass over. */
sheaf_checkpoint *sheaf_trained_checkpoint(const sheaf_checkpoints *all, GPtrArray *warnings,
                                           GError **error);

/* Any of them may be left zeroed. */
typedef struct {
    sheaf_use use;
    /* Features to read beside the model's own, each with a `tensor`, and then one that has no type.
     * Their text must outlive the model. */
    const sheaf_feature *extra;
    char *const *plug_ins; /* which get first pick of the nodes */
    int64_t threads;       /* 0 for one on each core */
    int64_t step;          /* of the checkpoint; 0 for that of the run's model */
} sheaf_trained_options;

sheaf_trained *sheaf_trained_open(const char *folder, sheaf_trained_options wanted, GError **error);
void sheaf_trained_free(sheaf_trained *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_trained, sheaf_trained_free)

/* Encodes the files that `patterns` match, as the model takes them. */
sheaf_row_set *sheaf_trained_read(const sheaf_trained *model, char *const *patterns, bool labelled,
                                  GError **error);
