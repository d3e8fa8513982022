/* Plans checkpoints, turns the shards that holders have drafted into them, and prunes the older
 * ones.
 *
 * A checkpoint is committed many steps after its own, once it is written and its model has shown
 * itself sound. So the committer remembers the run's state as of that step, for its manifest. */
#pragma once

#include "launch/run/state.h"
#include "ps/manifest.h"

typedef struct sheaf_committer sheaf_committer;

typedef struct {
    int64_t keep; /* so many of the latest checkpoints stay */
    bool incremental;
} sheaf_committer_options;

/* It borrows `all`. */
sheaf_committer *sheaf_committer_new(const sheaf_checkpoints *all, sheaf_committer_options options);
void sheaf_committer_free(sheaf_committer *committer);

/* Goes on from the checkpoint of `step`, which may be 0, and clears away whatever is later. The
 * next ones have so many `shards`. Deltas may rest on it only if its tables have `same_rules` of
 * admission and eviction as the job's. */
bool sheaf_committer_rewind(sheaf_committer *committer, int64_t step, int shards, bool same_rules,
                            GError **error);

/* Removes, as far as it can, the drafts that a failed job leaves. */
void sheaf_committer_discard_drafts(const sheaf_committer *committer);

/* The step of the latest checkpoint, or 0. */
int64_t sheaf_committer_saved(const sheaf_committer *committer);
/* The details in its manifest, borrowed, or NULL. */
json_t *sheaf_committer_details(const sheaf_committer *committer);

/* Notes that a holder begins a shard, which as a delta would take about `delta_bytes`. Gives the
 * step since which it must save what has changed, or 0 for all; that is the same for every holder.
 */
int64_t sheaf_committer_begin_draft(sheaf_committer *committer, int64_t step, int shard,
                                    uint64_t delta_bytes);
/* Notes that the shard is drafted, under that id. Both calls may be repeated. */
void sheaf_committer_add_draft(sheaf_committer *committer, int64_t step, int shard, uint64_t draft,
                               sheaf_shard_digest digest);
/* Between generations, a draft that is begun but not reported was lost with its holder. This gives
 * up its checkpoint, and the later ones, which may rest on it. */
void sheaf_committer_drop_unfinished(sheaf_committer *committer);
/* Whether some shard is begun and not yet drafted. */
bool sheaf_committer_is_writing(const sheaf_committer *committer);

/* Allows a checkpoint of the state's step: its model is sound, and its evaluation, if any, is in.
 */
void sheaf_committer_approve(sheaf_committer *committer, const sheaf_run_state *state);

/* The state of the earliest step that is approved and has all its drafts, or NULL. */
const sheaf_run_state *sheaf_committer_ready(const sheaf_committer *committer);

/* Commits a step that is ready, or gives the latest checkpoint new details, and then prunes. A
 * state that the committer gave lasts until the next commit. */
bool sheaf_committer_commit(sheaf_committer *committer, const sheaf_run_state *state,
                            json_t *details, GError **error);
