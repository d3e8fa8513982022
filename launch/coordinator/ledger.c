#include "launch/coordinator/ledger.h"

#include "rpc/control_client.h"

/* A checkpoint that has yet to be committed. No shard has 0 bytes. */
typedef struct {
    int64_t step;
    int shards;
    sheaf_shard_digest digests[];
} draft;

struct sheaf_ledger {
    sheaf_journal *journal;
    sheaf_layout layout;
    GArray **losses;            /* by worker, from the step after the journal's last */
    Sheaf__Evaluation **shares; /* by worker, of the evaluation under way */
    int shared;
    GPtrArray *drafts;
};

sheaf_ledger *sheaf_ledger_new(sheaf_journal *journal) {
    sheaf_layout layout = sheaf_job_layout(journal->job);
    sheaf_ledger *l = g_new(sheaf_ledger, 1);
    *l = (sheaf_ledger){journal,
                        layout,
                        g_new(GArray *, (size_t)layout.workers),
                        g_new0(Sheaf__Evaluation *, (size_t)layout.workers),
                        0,
                        g_ptr_array_new_with_free_func(g_free)};
    for (int w = 0; w < layout.workers; w++)
        l->losses[w] = g_array_new(false, false, sizeof(double));
    return l;
}

static void drop_shares(sheaf_ledger *l) {
    for (int w = 0; w < l->layout.workers; w++)
        if (l->shares[w]) sheaf_message_free(&g_steal_pointer(&l->shares[w])->base);
    l->shared = 0;
}

void sheaf_ledger_free(sheaf_ledger *ledger) {
    if (!ledger) return;
    drop_shares(ledger);
    for (int w = 0; w < ledger->layout.workers; w++) g_array_unref(ledger->losses[w]);
    g_ptr_array_unref(ledger->drafts);
    g_free(ledger->losses);
    g_free(ledger->shares);
    g_free(ledger);
}

void sheaf_ledger_restart(sheaf_ledger *ledger, bool replay) {
    drop_shares(ledger);
    for (int w = 0; w < ledger->layout.workers; w++) g_array_set_size(ledger->losses[w], 0);
    if (!replay) g_ptr_array_set_size(ledger->drafts, 0);
}

/* A checkpoint waits for the journal to reach its step, so that a resumed run's metrics have no
 * gap. One that only some servers heard of is dropped when a later one is whole. */
static bool commit_what_is_ready(const sheaf_ledger *l, GError **error) {
    for (guint i = 0; i < l->drafts->len;) {
        const draft *d = l->drafts->pdata[i];
        if (d->step > l->journal->saved && d->step <= l->journal->progress.step &&
            d->shards == l->layout.servers &&
            !sheaf_journal_checkpoint(l->journal, d->step, d->digests, error))
            return false;
        if (d->step <= l->journal->saved)
            g_ptr_array_remove_index(l->drafts, i);
        else
            i++;
    }
    return true;
}

bool sheaf_ledger_shard(sheaf_ledger *ledger, int server, const Sheaf__SavedRequest *shard,
                        GError **error) {
    draft *d = NULL;
    for (guint i = 0; i < ledger->drafts->len; i++)
        if (((draft *)ledger->drafts->pdata[i])->step == shard->step) d = ledger->drafts->pdata[i];
    if (!d) {
        d = g_malloc0(sizeof *d + (size_t)ledger->layout.servers * sizeof *d->digests);
        d->step = shard->step;
        g_ptr_array_add(ledger->drafts, d);
    }
    d->shards += !d->digests[server].bytes;
    d->digests[server] = (sheaf_shard_digest){shard->bytes, shard->checksum};
    return commit_what_is_ready(ledger, error);
}

/* Passes on the steps that every worker has reported, adding their losses in rank order. */
static bool journal_steps(const sheaf_ledger *l, GError **error) {
    guint complete = G_MAXUINT;
    for (int w = 0; w < l->layout.workers; w++) complete = MIN(complete, l->losses[w]->len);
    for (guint i = 0; i < complete; i++) {
        double total = 0;
        for (int w = 0; w < l->layout.workers; w++) total += g_array_index(l->losses[w], double, i);
        if (!sheaf_journal_step(l->journal, total, error)) return false;
    }
    for (int w = 0; w < l->layout.workers && complete; w++)
        g_array_remove_range(l->losses[w], 0, complete);
    return commit_what_is_ready(l, error);
}

static Sheaf__Evaluation *copy_share(const Sheaf__Evaluation *share) {
    g_autofree uint8_t *bytes = g_malloc(sheaf__evaluation__get_packed_size(share));
    return sheaf__evaluation__unpack(NULL, sheaf__evaluation__pack(share, bytes), bytes);
}

/* No worker starts a later step before all have reported an evaluation, so the journal is at its
 * step when the last share comes. */
bool sheaf_ledger_progress(sheaf_ledger *ledger, const Sheaf__ProgressRequest *progress,
                           GError **error) {
    if (progress->worker >= (uint32_t)ledger->layout.workers || progress->first_step < 0)
        return true;
    GArray *losses = ledger->losses[progress->worker];
    int64_t known = ledger->journal->progress.step + losses->len + 1 - progress->first_step;
    if (known >= 0 && (size_t)known < progress->n_losses)
        g_array_append_vals(losses, progress->losses + known,
                            (guint)(progress->n_losses - (size_t)known));
    if (!journal_steps(ledger, error)) return false;
    const Sheaf__Evaluation *share = progress->evaluation;
    if (!share || share->step <= ledger->journal->evaluated || ledger->shares[progress->worker])
        return true;
    ledger->shares[progress->worker] = copy_share(share);
    if (++ledger->shared < ledger->layout.workers) return true;
    bool written = sheaf_journal_evaluation(ledger->journal, ledger->shares, error);
    drop_shares(ledger);
    return written;
}
