/* Builds a scorer from a run's folder. */
#pragma once

#include "launch/job/job.h"
#include "serve/scorer.h"

typedef struct {
    sheaf_job *job;
    sheaf_scorer *scorer;
} sheaf_trained;

/* The checkpoint of a run's model: the latest that is sound, or under early stopping the best one
 * that this names. Adds a warning to `warnings` for each that it has to pass over. */
sheaf_checkpoint *sheaf_trained_checkpoint(const sheaf_checkpoints *all, GPtrArray *warnings,
                                           GError **error);

/* `extra` may be NULL. It has features to read beside the model's own, each with a `tensor`, and
 * ends with one that has no type. Their text must outlive the result. `plug_ins`, which may be NULL
 * too, get first pick of the nodes. */
sheaf_trained *sheaf_trained_open(const char *folder, const sheaf_feature *extra,
                                  char *const *plug_ins, GError **error);
void sheaf_trained_free(sheaf_trained *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_trained, sheaf_trained_free)

/* Encodes the files that `patterns` match, as the model takes them. */
sheaf_row_set *sheaf_trained_read(const sheaf_trained *model, char *const *patterns, bool labelled,
                                  GError **error);
