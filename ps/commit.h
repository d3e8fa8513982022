/* How checkpoints come and go.
 *
 * Each holder of variables writes its shard as a draft, under a name that no other try has. One
 * process alone then commits the drafts and removes checkpoints, so a holder that was given up for
 * lost can never change a committed one. */
#pragma once

#include "ps/manifest.h"

/* Makes the drafts with those ids the manifest's last layer, and saves that, so that the checkpoint
 * survives a power cut. */
bool sheaf_checkpoint_commit(const sheaf_checkpoints *all, const sheaf_manifest *manifest,
                             const uint64_t *drafts, GError **error);

/* Which checkpoints stay. */
typedef struct {
    int64_t through; /* the last step that is looked at */
    int64_t keep;    /* so many of the latest that are committed */
    int64_t spared;  /* and that of this step */
    /* Of sheaf_manifest: checkpoints that are yet to be committed, and whose layers must stay. */
    const GPtrArray *planned;
} sheaf_retention;

/* Removes checkpoints, and remembers the layers of those that stay, to read each manifest once. */
typedef struct sheaf_pruner sheaf_pruner;

/* It borrows `all`. It must be replaced after a rewind. */
sheaf_pruner *sheaf_pruner_new(const sheaf_checkpoints *all);
void sheaf_pruner_free(sheaf_pruner *pruner);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_pruner, sheaf_pruner_free)

/* Any other checkpoint loses its manifest, and also its shards unless one that stays rests on them.
 * Files that are not a checkpoint's own stay. */
bool sheaf_pruner_prune(sheaf_pruner *pruner, sheaf_retention retention, GError **error);

/* Clears the way for training from `step`: later checkpoints are removed if they were never
 * committed, and are otherwise damaged and get renamed. */
bool sheaf_checkpoint_rewind(const sheaf_checkpoints *all, int64_t step, GError **error);
