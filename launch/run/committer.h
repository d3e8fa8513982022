/* Turns the shards that holders have drafted into checkpoints, and prunes the older ones.
 *
 * A checkpoint is committed some steps after its own, once its model has shown itself sound. So the
 * committer remembers the run's state at each recent step, and a manifest gets that of its own. */
#pragma once

#include "launch/run/state.h"
#include "ps/checkpoint.h"

typedef struct sheaf_committer sheaf_committer;

/* It borrows `all`. Each checkpoint has `shards` shards, and the `keep` latest checkpoints stay. */
sheaf_committer *sheaf_committer_new(const sheaf_checkpoints *all, int shards, int64_t keep);
void sheaf_committer_free(sheaf_committer *committer);

/* Goes on from the checkpoint of `step`, which may be 0, and clears away whatever is later. */
bool sheaf_committer_rewind(sheaf_committer *committer, int64_t step, GError **error);

/* Removes, as far as it can, the drafts that a failed job leaves. */
void sheaf_committer_discard_drafts(const sheaf_committer *committer);

/* The step of the latest checkpoint, or 0. */
int64_t sheaf_committer_saved(const sheaf_committer *committer);

/* Notes that a shard is drafted. A draft may be reported twice. */
void sheaf_committer_add_draft(sheaf_committer *committer, int64_t step, int shard,
                               sheaf_draft draft);

/* Allows a checkpoint of the state's step: its model is sound, and its evaluation, if any, is in.
 */
void sheaf_committer_approve(sheaf_committer *committer, const sheaf_run_state *state);

/* The state of the earliest step that is approved and has all its drafts, or NULL. */
const sheaf_run_state *sheaf_committer_ready(const sheaf_committer *committer);

/* Commits a step that is ready, or gives the latest checkpoint new details, and then prunes. */
bool sheaf_committer_commit(sheaf_committer *committer, const sheaf_run_state *state,
                            json_t *details, GError **error);
