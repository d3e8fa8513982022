#include "launch/run/committer.h"

#include <inttypes.h>

#include "ps/commit.h"
#include "ps/compaction.h"

/* A holder says that it begins a draft before it goes on, so the run is then at most a few steps
 * past it. */
enum { REMEMBERED_STEPS = 1024 };

/* A checkpoint that has yet to be committed. One that only some holders heard of never will be. */
typedef struct {
    int64_t step;
    /* Its last layer has estimates until the drafts come, and later manifests share that. */
    sheaf_manifest *manifest;
    sheaf_run_state state; /* of step 0 until it is approved */
    bool *is_begun;        /* by shard */
    uint64_t *drafts;      /* by shard; 0 until it is reported */
    int begun, drafted;
} pending;

struct sheaf_committer {
    const sheaf_checkpoints *all;
    sheaf_committer_options options;
    int shards;
    sheaf_pruner *pruner;
    sheaf_manifest *latest; /* that is committed, or NULL */
    bool extends_latest;    /* a delta may rest on it */
    GPtrArray *pending;
    pending *committed;                         /* the last, whose state may be in use */
    sheaf_run_state approved[REMEMBERED_STEPS]; /* a ring */
};

static void pending_free(gpointer data) {
    pending *p = data;
    sheaf_manifest_free(p->manifest);
    sheaf_run_state_clear(&p->state);
    g_free(p->is_begun);
    g_free(p->drafts);
    g_free(p);
}

sheaf_committer *sheaf_committer_new(const sheaf_checkpoints *all,
                                     sheaf_committer_options options) {
    sheaf_committer *c = g_new0(sheaf_committer, 1);
    c->all = all;
    c->options = options;
    c->pending = g_ptr_array_new_with_free_func(pending_free);
    return c;
}

static void forget(sheaf_committer *c) {
    for (int i = 0; i < REMEMBERED_STEPS; i++) sheaf_run_state_clear(&c->approved[i]);
    g_ptr_array_set_size(c->pending, 0);
    g_clear_pointer(&c->committed, pending_free);
    g_clear_pointer(&c->latest, sheaf_manifest_free);
    g_clear_pointer(&c->pruner, sheaf_pruner_free);
}

void sheaf_committer_free(sheaf_committer *committer) {
    if (!committer) return;
    forget(committer);
    g_ptr_array_unref(committer->pending);
    g_free(committer);
}

bool sheaf_committer_rewind(sheaf_committer *committer, int64_t step, int shards, bool same_rules,
                            GError **error) {
    forget(committer);
    committer->shards = shards;
    committer->pruner = sheaf_pruner_new(committer->all);
    committer->latest = step ? sheaf_manifest_load(committer->all, step, error) : NULL;
    committer->extends_latest = committer->latest && same_rules;
    return (committer->latest || !step) &&
           sheaf_storage_make_folder(committer->all->storage, committer->all->path, error) &&
           sheaf_checkpoint_rewind(committer->all, step, error);
}

void sheaf_committer_discard_drafts(const sheaf_committer *committer) {
    g_autoptr(sheaf_pruner) pruner = sheaf_pruner_new(committer->all);
    sheaf_pruner_prune(pruner, (sheaf_retention){.through = INT64_MAX, .keep = INT64_MAX}, NULL);
}

int64_t sheaf_committer_saved(const sheaf_committer *committer) {
    return committer->latest ? sheaf_manifest_step(committer->latest) : 0;
}

json_t *sheaf_committer_details(const sheaf_committer *committer) {
    return committer->latest ? committer->latest->details : NULL;
}

static pending *find_pending(const sheaf_committer *c, int64_t step) {
    for (guint i = 0; i < c->pending->len; i++)
        if (((pending *)c->pending->pdata[i])->step == step) return c->pending->pdata[i];
    return NULL;
}

/* The checkpoint that one of `step` may rest on, or NULL. One that every holder has begun will be
 * committed first, since a holder reports each draft before it begins the next. */
static const sheaf_manifest *last_before(const sheaf_committer *c, int64_t step) {
    const sheaf_manifest *last = c->extends_latest ? c->latest : NULL;
    for (guint i = 0; i < c->pending->len; i++) {
        const pending *p = c->pending->pdata[i];
        if (p->begun == c->shards && p->step < step &&
            (!last || p->step > sheaf_manifest_step(last)))
            last = p->manifest;
    }
    return last;
}

/* The first holder to begin stands for all, since their shares are alike. */
static pending *plan(sheaf_committer *c, int64_t step, uint64_t delta_bytes) {
    guint shards = (guint)c->shards;
    pending *p = g_new(pending, 1);
    *p = (pending){.step = step,
                   .manifest = sheaf_manifest_new(NULL),
                   .is_begun = g_new0(bool, shards),
                   .drafts = g_new0(uint64_t, shards)};
    const sheaf_manifest *last = c->options.incremental ? last_before(c, step) : NULL;
    guint kept = last ? sheaf_compaction_layers_kept(last, delta_bytes * shards) : 0;
    for (guint i = 0; i < kept; i++) {
        const sheaf_layer *layer = sheaf_manifest_layer(last, i);
        sheaf_manifest_add_layer(p->manifest, layer->step, layer->shards);
    }
    g_autoptr(GArray) digests = g_array_new(false, true, sizeof(sheaf_shard_digest));
    sheaf_manifest_add_layer(p->manifest, step, g_array_set_size(digests, shards));
    const sheaf_run_state *state = &c->approved[step % REMEMBERED_STEPS];
    if (state->step == step) sheaf_run_state_copy(&p->state, state);
    g_ptr_array_add(c->pending, p);
    return p;
}

static sheaf_shard_digest *digest_of(const pending *p, int shard) {
    const sheaf_layer *own = sheaf_manifest_layer(p->manifest, p->manifest->layers->len - 1);
    return &g_array_index(own->shards, sheaf_shard_digest, shard);
}

int64_t sheaf_committer_begin_draft(sheaf_committer *committer, int64_t step, int shard,
                                    uint64_t delta_bytes) {
    if (step <= sheaf_committer_saved(committer)) return 0;
    pending *p = find_pending(committer, step) ?: plan(committer, step, delta_bytes);
    if (!p->is_begun[shard]) {
        p->is_begun[shard] = true;
        p->begun++;
        digest_of(p, shard)->tensors.bytes = delta_bytes;
    }
    guint layers = p->manifest->layers->len;
    return layers > 1 ? sheaf_manifest_layer(p->manifest, layers - 2)->step : 0;
}

void sheaf_committer_add_draft(sheaf_committer *committer, int64_t step, int shard, uint64_t draft,
                               sheaf_shard_digest digest) {
    pending *p = find_pending(committer, step);
    if (!p || !p->is_begun[shard]) return;
    p->drafted += !p->drafts[shard];
    p->drafts[shard] = draft;
    *digest_of(p, shard) = digest;
}

void sheaf_committer_drop_unfinished(sheaf_committer *committer) {
    int64_t first = INT64_MAX;
    for (guint i = 0; i < committer->pending->len; i++) {
        const pending *p = committer->pending->pdata[i];
        if (p->drafted < p->begun) first = MIN(first, p->step);
    }
    for (guint i = committer->pending->len; i--;)
        if (((pending *)committer->pending->pdata[i])->step >= first)
            g_ptr_array_remove_index(committer->pending, i);
}

bool sheaf_committer_is_writing(const sheaf_committer *committer) {
    for (guint i = 0; i < committer->pending->len; i++) {
        const pending *p = committer->pending->pdata[i];
        if (p->drafted < p->begun) return true;
    }
    return false;
}

void sheaf_committer_approve(sheaf_committer *committer, const sheaf_run_state *state) {
    sheaf_run_state_copy(&committer->approved[state->step % REMEMBERED_STEPS], state);
    pending *p = find_pending(committer, state->step);
    if (p) sheaf_run_state_copy(&p->state, state);
}

const sheaf_run_state *sheaf_committer_ready(const sheaf_committer *committer) {
    const sheaf_run_state *earliest = NULL;
    for (guint i = 0; i < committer->pending->len; i++) {
        const pending *p = committer->pending->pdata[i];
        if (p->drafted == committer->shards && p->state.step == p->step &&
            (!earliest || p->step < earliest->step))
            earliest = &p->state;
    }
    return earliest;
}

static void set_details(sheaf_manifest *manifest, json_t *details) {
    json_decref(manifest->details);
    manifest->details = json_incref(details);
}

static bool write_manifest(sheaf_committer *c, int64_t step, json_t *details, GError **error) {
    if (c->latest && step == sheaf_committer_saved(c)) {
        set_details(c->latest, details);
        return sheaf_manifest_save(c->all, c->latest, error);
    }
    pending *p = find_pending(c, step);
    if (!p || p->drafted < c->shards) return sheaf_fail(error, "not every shard was written");
    set_details(p->manifest, details);
    if (!sheaf_checkpoint_commit(c->all, p->manifest, p->drafts, error)) return false;
    sheaf_manifest_free(c->latest);
    c->latest = g_steal_pointer(&p->manifest);
    c->extends_latest = true;
    g_clear_pointer(&c->committed, pending_free);
    for (guint i = c->pending->len; i--;)
        if (c->pending->pdata[i] == p)
            c->committed = g_ptr_array_steal_index(c->pending, i);
        else if (((pending *)c->pending->pdata[i])->step < step)
            g_ptr_array_remove_index(c->pending, i);
    return true;
}

bool sheaf_committer_commit(sheaf_committer *committer, const sheaf_run_state *state,
                            json_t *details, GError **error) {
    if (!write_manifest(committer, state->step, details, error)) {
        g_prefix_error(error, "saving step %" PRId64 ": ", state->step);
        return false;
    }
    g_autoptr(GPtrArray) planned = g_ptr_array_new();
    for (guint i = 0; i < committer->pending->len; i++)
        g_ptr_array_add(planned, ((pending *)committer->pending->pdata[i])->manifest);
    sheaf_retention retention = {.through = state->step,
                                 .keep = committer->options.keep,
                                 .spared = state->best.step,
                                 .planned = planned};
    return sheaf_pruner_prune(committer->pruner, retention, error);
}
