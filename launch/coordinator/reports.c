#include "launch/coordinator/reports.h"

#include <math.h>

#include "rpc/control_client.h"

enum { MOST_LOSSES = 1 << 28 }; /* that wait for an earlier one */

/* A checkpoint that has yet to be committed. No shard has 0 bytes. */
typedef struct {
    int64_t step;
    int shards;
    sheaf_shard_digest digests[];
} draft;

struct sheaf_reports {
    sheaf_journal *journal;
    sheaf_layout layout;
    int replicas, holders;
    GArray *losses; /* by ticket, from the step after the journal's last; NaN until known */
    Sheaf__Evaluation **shares; /* by replica, of the evaluation under way */
    int shared;
    GPtrArray *drafts;
};

sheaf_reports *sheaf_reports_new(sheaf_journal *journal) {
    sheaf_layout layout = sheaf_job_layout(journal->job);
    sheaf_reports *l = g_new(sheaf_reports, 1);
    *l = (sheaf_reports){journal,
                         layout,
                         sheaf_layout_replicas(layout),
                         sheaf_layout_holders(layout),
                         g_array_new(false, false, sizeof(double)),
                         g_new0(Sheaf__Evaluation *, (size_t)layout.workers),
                         0,
                         g_ptr_array_new_with_free_func(g_free)};
    return l;
}

static void drop_shares(sheaf_reports *l) {
    for (int i = 0; i < l->replicas; i++)
        if (l->shares[i]) sheaf_message_free(&g_steal_pointer(&l->shares[i])->base);
    l->shared = 0;
}

void sheaf_reports_free(sheaf_reports *reports) {
    if (!reports) return;
    drop_shares(reports);
    g_array_unref(reports->losses);
    g_ptr_array_unref(reports->drafts);
    g_free(reports->shares);
    g_free(reports);
}

void sheaf_reports_restart(sheaf_reports *reports, bool replay) {
    drop_shares(reports);
    g_array_set_size(reports->losses, 0);
    if (!replay) g_ptr_array_set_size(reports->drafts, 0);
}

/* A checkpoint waits for the journal to reach its step, so that a resumed run's metrics have no
 * gap. One that only some servers heard of is dropped when a later one is whole. */
static bool commit_what_is_ready(const sheaf_reports *l, GError **error) {
    for (guint i = 0; i < l->drafts->len;) {
        const draft *d = l->drafts->pdata[i];
        if (d->step > l->journal->saved && d->step <= l->journal->progress.step &&
            d->shards == l->holders &&
            !sheaf_journal_checkpoint(l->journal, d->step, d->digests, error))
            return false;
        if (d->step <= l->journal->saved)
            g_ptr_array_remove_index(l->drafts, i);
        else
            i++;
    }
    return true;
}

bool sheaf_reports_shard(sheaf_reports *reports, int holder, const Sheaf__SavedRequest *shard,
                         GError **error) {
    draft *d = NULL;
    for (guint i = 0; i < reports->drafts->len; i++)
        if (((draft *)reports->drafts->pdata[i])->step == shard->step)
            d = reports->drafts->pdata[i];
    if (!d) {
        d = g_malloc0(sizeof *d + (size_t)reports->holders * sizeof *d->digests);
        d->step = shard->step;
        g_ptr_array_add(reports->drafts, d);
    }
    d->shards += !d->digests[holder].bytes;
    d->digests[holder] = (sheaf_shard_digest){shard->bytes, shard->checksum};
    return commit_what_is_ready(reports, error);
}

/* Passes on the steps whose every slice is reported, adding their losses in order. */
static bool journal_steps(const sheaf_reports *l, GError **error) {
    guint done = 0;
    for (; done + (guint)l->replicas <= l->losses->len; done += (guint)l->replicas) {
        double total = 0;
        for (int i = 0; i < l->replicas; i++) total += g_array_index(l->losses, double, done + i);
        if (isnan(total)) break;
        if (!sheaf_journal_step(l->journal, total, error)) return false;
    }
    if (done) g_array_remove_range(l->losses, 0, done);
    return commit_what_is_ready(l, error);
}

static bool note_loss(const sheaf_reports *l, int64_t ticket, double loss, GError **error) {
    int64_t first = l->journal->progress.step * l->replicas;
    if (ticket < first) return true;
    if (ticket - first >= MOST_LOSSES)
        return sheaf_fail(error, "a worker is too far ahead of another");
    while (l->losses->len <= ticket - first) g_array_append_vals(l->losses, &(double){NAN}, 1);
    g_array_index(l->losses, double, ticket - first) = loss;
    return true;
}

static Sheaf__Evaluation *copy_share(const Sheaf__Evaluation *share) {
    g_autofree uint8_t *bytes = g_malloc(sheaf__evaluation__get_packed_size(share));
    return sheaf__evaluation__unpack(NULL, sheaf__evaluation__pack(share, bytes), bytes);
}

/* No worker starts a later step before all have reported an evaluation, so the journal is at its
 * step when the last share comes. */
bool sheaf_reports_progress(sheaf_reports *reports, const Sheaf__ProgressRequest *progress,
                            GError **error) {
    for (size_t i = 0; i < MIN(progress->n_tables, progress->n_rows); i++)
        sheaf_tensorboard_count(reports->journal->board, (int)progress->caller->process,
                                progress->tables[i], progress->rows[i]);
    for (size_t i = 0; i < MIN(progress->n_tickets, progress->n_losses); i++)
        if (!note_loss(reports, progress->tickets[i], progress->losses[i], error)) return false;
    if (!journal_steps(reports, error)) return false;
    const Sheaf__Evaluation *share = progress->evaluation;
    int replica = (int)progress->caller->process / sheaf_layout_span(reports->layout);
    if (!share || share->step <= reports->journal->evaluated || replica >= reports->replicas ||
        reports->shares[replica])
        return true;
    reports->shares[replica] = copy_share(share);
    if (++reports->shared < reports->replicas) return true;
    bool written = sheaf_journal_evaluation(reports->journal, reports->shares, error);
    drop_shares(reports);
    return written;
}
