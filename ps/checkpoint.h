/* A checkpoint: a folder of shards from one step, made valid by a manifest that is written last.
 * docs/runs.md gives the format.
 *
 * Each holder of variables writes its shard as a draft, under a name that no other try has. One
 * process alone then commits the drafts and removes checkpoints, so a holder that was given up for
 * lost can never change a committed one. */
#pragma once

#include <jansson.h>

#include "ps/shard.h"

enum { SHEAF_CHECKPOINT_FORMAT = 1 };

/* The folder that all of a run's checkpoints are in. */
typedef struct {
    sheaf_storage *storage;
    char *path;
} sheaf_checkpoints;

static inline void sheaf_checkpoints_clear(sheaf_checkpoints *checkpoints) {
    g_free(checkpoints->path);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sheaf_checkpoints, sheaf_checkpoints_clear)

typedef struct {
    uint64_t id; /* drawn at random by its writer */
    sheaf_shard_digest digest;
} sheaf_draft;

/* Writes the draft that has `draft->id`, and sets its digest. */
bool sheaf_checkpoint_draft(const sheaf_checkpoints *all, int64_t step, int shard,
                            const sheaf_variables *variables, sheaf_draft *draft, GError **error);

/* Makes the drafts a checkpoint that survives a power cut. The manifest keeps `details`. */
bool sheaf_checkpoint_commit(const sheaf_checkpoints *all, int64_t step, const sheaf_draft *drafts,
                             int shards, json_t *details, GError **error);

/* Replaces a committed checkpoint's details. */
bool sheaf_checkpoint_amend(const sheaf_checkpoints *all, int64_t step, json_t *details,
                            GError **error);

/* Of the checkpoints up to `step`, leaves the `keep` latest that are committed, and `spared`. Files
 * that are not a checkpoint's own stay. */
bool sheaf_checkpoint_prune(const sheaf_checkpoints *all, int64_t step, int64_t keep,
                            int64_t spared, GError **error);

/* Clears the way for training from `step`: later checkpoints are removed if they were never
 * committed, and are otherwise damaged and get renamed. */
bool sheaf_checkpoint_rewind(const sheaf_checkpoints *all, int64_t step, GError **error);

/* Sets `*step` to the latest that is committed, sound or not, or to 0. */
bool sheaf_checkpoint_latest(const sheaf_checkpoints *all, int64_t *step, GError **error);

/* A checkpoint whose shards match their checksums. They are mapped, so it can still be restored
 * after the job has pruned it. */
typedef struct {
    int64_t step;
    json_t *details;
    GPtrArray *shards; /* of GBytes */
    sheaf_storage *storage;
    char *path;
} sheaf_checkpoint;

/* The error is SHEAF_ERROR_INPUT if it is missing or damaged, and another if the storage fails. */
sheaf_checkpoint *sheaf_checkpoint_open(const sheaf_checkpoints *all, int64_t step, GError **error);
/* Opens the latest checkpoint that is sound, and adds a warning to `warnings` for each later one.
 */
sheaf_checkpoint *sheaf_checkpoint_find(const sheaf_checkpoints *all, GPtrArray *warnings,
                                        GError **error);
void sheaf_checkpoint_free(sheaf_checkpoint *checkpoint);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_checkpoint, sheaf_checkpoint_free)

/* Loads what `variables` hold of it, whichever layout wrote it. If they are the `whole` model, it
 * may have no other variable. */
bool sheaf_checkpoint_restore(const sheaf_checkpoint *checkpoint, sheaf_variables *variables,
                              bool whole, GError **error);
