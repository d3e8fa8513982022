/* A checkpoint: a folder of shards from one step, made valid by a manifest that is written last.
 * docs/runs.md gives the format. */
#pragma once

#include <jansson.h>

#include "ps/shard.h"

enum { SHEAF_CHECKPOINT_FORMAT = 1 };

/* Writes shard number `shard` of the checkpoint of `step` under the folder `checkpoints`. */
bool sheaf_checkpoint_save(const char *checkpoints, int64_t step, int shard,
                           const sheaf_variables *variables, sheaf_shard_digest *digest,
                           GError **error);

/* Writes the manifest once all shards are saved. It keeps `details` for the caller. */
bool sheaf_checkpoint_commit(const char *checkpoints, int64_t step,
                             const sheaf_shard_digest *digests, int shards, json_t *details,
                             GError **error);

/* Loads the weights of the latest committed checkpoint into `variables`, which hold the whole
 * model, and gives its details. */
json_t *sheaf_checkpoint_load(const char *checkpoints, sheaf_variables *variables, GError **error);
