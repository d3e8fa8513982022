#include "launch/coordinator/reports.h"

#include <math.h>

enum { MOST_LOSSES = 1 << 28 }; /* that wait for an earlier one */

/* One replica's part of the evaluation under way. */
typedef struct {
    GPtrArray *pieces; /* of Sheaf__Evaluation, in order */
    size_t bins;       /* in those */
    bool whole;
} share;

struct sheaf_reports {
    sheaf_run *run;
    sheaf_layout layout;
    int replicas;
    GArray *losses; /* by ticket, from the step after the run's last; NaN until known */
    share *shares;
    int whole_shares;
    GQueue *scores;   /* by replica: its progressive shares of steps that are yet to be recorded */
    int64_t *checked; /* by replica: the latest step whose model it has found sound */
};

sheaf_reports *sheaf_reports_new(sheaf_run *run) {
    sheaf_layout layout = sheaf_job_layout(run->setting.job);
    int replicas = sheaf_layout_replicas(layout);
    sheaf_reports *r = g_new(sheaf_reports, 1);
    *r = (sheaf_reports){.run = run,
                         .layout = layout,
                         .replicas = replicas,
                         .losses = g_array_new(false, false, sizeof(double)),
                         .shares = g_new0(share, (size_t)replicas),
                         .scores = g_new0(GQueue, (size_t)replicas),
                         .checked = g_new0(int64_t, (size_t)replicas)};
    for (int i = 0; i < replicas; i++)
        r->shares[i].pieces = g_ptr_array_new_with_free_func((GDestroyNotify)sheaf_message_free);
    return r;
}

void sheaf_reports_free(sheaf_reports *reports) {
    if (!reports) return;
    sheaf_reports_restart(reports);
    for (int i = 0; i < reports->replicas; i++) g_ptr_array_unref(reports->shares[i].pieces);
    g_array_unref(reports->losses);
    g_free(reports->shares);
    g_free(reports->scores);
    g_free(reports->checked);
    g_free(reports);
}

static void drop_shares(sheaf_reports *r) {
    for (share *s = r->shares; s < r->shares + r->replicas; s++) {
        g_ptr_array_set_size(s->pieces, 0);
        *s = (share){.pieces = s->pieces};
    }
    r->whole_shares = 0;
}

void sheaf_reports_restart(sheaf_reports *reports) {
    drop_shares(reports);
    g_array_set_size(reports->losses, 0);
    for (int i = 0; i < reports->replicas; i++) {
        g_queue_clear_full(&reports->scores[i], (GDestroyNotify)sheaf_message_free);
        reports->checked[i] = 0;
    }
}

static bool note_loss(const sheaf_reports *r, int64_t ticket, double loss, GError **error) {
    int64_t first = r->run->state.step * r->replicas;
    if (ticket < first) return true;
    if (ticket - first >= MOST_LOSSES)
        return sheaf_fail(error, "a worker is too far ahead of another");
    while (r->losses->len <= ticket - first) g_array_append_vals(r->losses, &(double){NAN}, 1);
    g_array_index(r->losses, double, ticket - first) = loss;
    return true;
}

/* Passes on the scores that end with the next step, in the order of the replicas. */
static void record_scores(const sheaf_reports *r) {
    for (GQueue *own = r->scores; own < r->scores + r->replicas; own++) {
        const Sheaf__Evaluation *first = g_queue_peek_head(own);
        if (!first || first->step > r->run->state.step + 1) continue;
        sheaf_run_record_scores(r->run, first);
        sheaf_message_free(g_queue_pop_head(own));
    }
}

/* Passes on the steps whose every slice is reported, adding their losses in order. */
static bool record_steps(const sheaf_reports *r, GError **error) {
    guint done = 0;
    for (; done + (guint)r->replicas <= r->losses->len; done += (guint)r->replicas) {
        double total = 0;
        for (int i = 0; i < r->replicas; i++) total += g_array_index(r->losses, double, done + i);
        if (isnan(total)) break;
        record_scores(r);
        if (!sheaf_run_record_step(r->run, total, error)) return false;
    }
    if (done) g_array_remove_range(r->losses, 0, done);
    return true;
}

static Sheaf__Evaluation *copy_piece(const Sheaf__Evaluation *piece) {
    return (Sheaf__Evaluation *)sheaf_message_copy(&piece->base);
}

static void note_scores(const sheaf_reports *r, int replica, const Sheaf__Evaluation *scores) {
    const Sheaf__Evaluation *last = g_queue_peek_tail(&r->scores[replica]);
    if (scores->step > (last ? last->step : r->run->state.step))
        g_queue_push_tail(&r->scores[replica], copy_piece(scores));
}

static bool approve_if_checked(const sheaf_reports *r, GError **error) {
    for (int i = 0; i < r->replicas; i++)
        if (r->checked[i] != r->run->state.step) return true;
    return sheaf_run_approve(r->run, error);
}

static void add_piece(sheaf_reports *r, share *s, const Sheaf__Evaluation *piece) {
    if (s->whole || piece->first_bin != s->bins) return;
    g_ptr_array_add(s->pieces, copy_piece(piece));
    s->bins += piece->n_bins;
    s->whole = s->bins >= piece->all_bins;
    r->whole_shares += s->whole;
}

/* In the order of the replicas, so that the sums do not depend on who reported first. */
static bool record_evaluation(sheaf_reports *r, GError **error) {
    g_autoptr(sheaf_tallies) tallies =
        sheaf_tallies_new(&r->run->setting.job->objective.heads, SHEAF_VALIDATION_BINS);
    for (const share *s = r->shares; s < r->shares + r->replicas; s++)
        for (guint i = 0; i < s->pieces->len; i++)
            sheaf_tallies_merge(tallies, s->pieces->pdata[i]);
    drop_shares(r);
    return sheaf_run_record_evaluation(r->run, tallies, error);
}

/* A worker reports its losses before its share, and starts no later step until every share is in.
 * So the run is at the evaluation's step when the last piece comes. */
bool sheaf_reports_add(sheaf_reports *reports, int process, const Sheaf__ProgressRequest *progress,
                       GError **error) {
    for (size_t i = 0; i < progress->n_usage; i++)
        sheaf_run_record_usage(reports->run, progress->usage[i]);
    for (size_t i = 0; i < MIN(progress->n_tickets, progress->n_losses); i++)
        if (!note_loss(reports, progress->tickets[i], progress->losses[i], error)) return false;
    int replica = process / sheaf_layout_span(reports->layout);
    if (replica >= reports->replicas) return record_steps(reports, error);
    for (size_t i = 0; i < progress->n_progressive; i++)
        note_scores(reports, replica, progress->progressive[i]);
    reports->checked[replica] = MAX(reports->checked[replica], progress->checked);
    if (!record_steps(reports, error) || !approve_if_checked(reports, error)) return false;
    const Sheaf__Evaluation *piece = progress->evaluation;
    if (!piece || piece->step <= sheaf_run_evaluated(reports->run)) return true;
    add_piece(reports, &reports->shares[replica], piece);
    return reports->whole_shares < reports->replicas || record_evaluation(reports, error);
}
