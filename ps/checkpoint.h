/* A checkpoint: a folder of shards from one step, made valid by a manifest that is written last.
 * All are under one folder, `checkpoints`. docs/runs.md gives the format. */
#pragma once

#include <jansson.h>

#include "ps/shard.h"

enum { SHEAF_CHECKPOINT_FORMAT = 1 };

bool sheaf_checkpoint_save(const char *checkpoints, int64_t step, int shard,
                           const sheaf_variables *variables, sheaf_shard_digest *digest,
                           GError **error);

/* Writes the manifest once all shards are saved. It keeps `details` for the caller. */
bool sheaf_checkpoint_commit(const char *checkpoints, int64_t step,
                             const sheaf_shard_digest *digests, int shards, json_t *details,
                             GError **error);

/* Of those up to `step`, leaves the `keep` latest that are committed, and `spared`. */
void sheaf_checkpoint_prune(const char *checkpoints, int64_t step, int64_t keep, int64_t spared);

bool sheaf_checkpoint_is_committed(const char *checkpoints, int64_t step);

/* Clears the way for training from `step`: later checkpoints are removed if they were never
 * committed, and are otherwise damaged and get renamed. */
void sheaf_checkpoint_rewind(const char *checkpoints, int64_t step);

/* The latest step that is committed, sound or not, or 0. */
int64_t sheaf_checkpoint_latest(const char *checkpoints);

/* Gives the manifest of the latest checkpoint up to `last` whose shards match their checksums, and
 * warns of each later one. */
json_t *sheaf_checkpoint_find(const char *checkpoints, int64_t last,
                              void (*warn)(const char *message), GError **error);

static inline int64_t sheaf_manifest_step(const json_t *manifest) {
    return json_integer_value(json_object_get(manifest, "step"));
}

/* Loads what `variables` hold of a checkpoint that was found sound, whatever its layout was. */
bool sheaf_checkpoint_restore(const char *checkpoints, int64_t step, sheaf_variables *variables,
                              bool whole, GError **error);
