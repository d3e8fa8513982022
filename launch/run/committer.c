#include "launch/run/committer.h"

#include <inttypes.h>

/* A holder reports its draft before it goes on, so the run is never more than a few steps past it.
 */
enum { REMEMBERED_STEPS = 1024 };

/* A checkpoint that has yet to be committed. One that only some holders heard of never will be. */
typedef struct {
    int64_t step;
    int drafted;
    sheaf_draft drafts[]; /* by shard; the id is 0 until it is reported */
} pending;

struct sheaf_committer {
    const sheaf_checkpoints *all;
    int shards;
    int64_t keep, saved;
    GPtrArray *pending;
    sheaf_run_state approved[REMEMBERED_STEPS]; /* a ring */
};

sheaf_committer *sheaf_committer_new(const sheaf_checkpoints *all, int shards, int64_t keep) {
    sheaf_committer *c = g_new0(sheaf_committer, 1);
    c->all = all;
    c->shards = shards;
    c->keep = keep;
    c->pending = g_ptr_array_new_with_free_func(g_free);
    return c;
}

static void forget_states(sheaf_committer *c) {
    for (int i = 0; i < REMEMBERED_STEPS; i++) sheaf_run_state_clear(&c->approved[i]);
}

void sheaf_committer_free(sheaf_committer *committer) {
    if (!committer) return;
    forget_states(committer);
    g_ptr_array_unref(committer->pending);
    g_free(committer);
}

bool sheaf_committer_rewind(sheaf_committer *committer, int64_t step, GError **error) {
    committer->saved = step;
    forget_states(committer);
    g_ptr_array_set_size(committer->pending, 0);
    return sheaf_storage_make_folder(committer->all->storage, committer->all->path, error) &&
           sheaf_checkpoint_rewind(committer->all, step, error);
}

void sheaf_committer_discard_drafts(const sheaf_committer *committer) {
    sheaf_checkpoint_prune(committer->all, INT64_MAX, INT64_MAX, 0, NULL);
}

int64_t sheaf_committer_saved(const sheaf_committer *committer) {
    return committer->saved;
}

static pending *find_pending(const sheaf_committer *c, int64_t step) {
    for (guint i = 0; i < c->pending->len; i++)
        if (((pending *)c->pending->pdata[i])->step == step) return c->pending->pdata[i];
    return NULL;
}

void sheaf_committer_add_draft(sheaf_committer *committer, int64_t step, int shard,
                               sheaf_draft draft) {
    if (step <= committer->saved) return;
    pending *p = find_pending(committer, step);
    if (!p) {
        p = g_malloc0(sizeof *p + (size_t)committer->shards * sizeof *p->drafts);
        p->step = step;
        g_ptr_array_add(committer->pending, p);
    }
    p->drafted += !p->drafts[shard].id;
    p->drafts[shard] = draft;
}

void sheaf_committer_approve(sheaf_committer *committer, const sheaf_run_state *state) {
    sheaf_run_state_copy(&committer->approved[state->step % REMEMBERED_STEPS], state);
}

const sheaf_run_state *sheaf_committer_ready(const sheaf_committer *committer) {
    const sheaf_run_state *earliest = NULL;
    for (guint i = 0; i < committer->pending->len; i++) {
        const pending *p = committer->pending->pdata[i];
        const sheaf_run_state *state = &committer->approved[p->step % REMEMBERED_STEPS];
        if (p->drafted == committer->shards && state->step == p->step &&
            (!earliest || p->step < earliest->step))
            earliest = state;
    }
    return earliest;
}

static bool write_manifest(const sheaf_committer *c, int64_t step, json_t *details,
                           GError **error) {
    if (step == c->saved) return sheaf_checkpoint_amend(c->all, step, details, error);
    const pending *p = find_pending(c, step);
    return p && p->drafted == c->shards
               ? sheaf_checkpoint_commit(c->all, step, p->drafts, c->shards, details, error)
               : sheaf_fail(error, "not every shard was written");
}

bool sheaf_committer_commit(sheaf_committer *committer, const sheaf_run_state *state,
                            json_t *details, GError **error) {
    if (!write_manifest(committer, state->step, details, error)) {
        g_prefix_error(error, "saving step %" PRId64 ": ", state->step);
        return false;
    }
    committer->saved = state->step;
    for (guint i = committer->pending->len; i--;)
        if (((pending *)committer->pending->pdata[i])->step <= committer->saved)
            g_ptr_array_remove_index(committer->pending, i);
    return sheaf_checkpoint_prune(committer->all, state->step, committer->keep, state->best.step,
                                  error);
}
