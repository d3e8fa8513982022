#include "worker/metrics/tallies.h"

sheaf_tallies *sheaf_tallies_new(const sheaf_heads *heads, guint most_bins) {
    sheaf_tallies made = {.each = g_new(sheaf_tally *, (size_t)heads->count),
                          .count = heads->count};
    for (int h = 0; h < heads->count; h++)
        made.each[h] = sheaf_tally_new(&heads->each[h], most_bins);
    return g_memdup2(&made, sizeof made);
}

void sheaf_tallies_free(sheaf_tallies *tallies) {
    if (!tallies) return;
    for (int h = 0; h < tallies->count; h++) sheaf_tally_free(tallies->each[h]);
    g_free(tallies->each);
    g_free(tallies);
}

void sheaf_tallies_add(sheaf_tallies *tallies, const sheaf_scored_rows *rows) {
    tallies->rows += (int64_t)rows->count;
    for (size_t i = 0; i < rows->count; i++) tallies->weight += rows->weights[i];
    for (int h = 0; h < tallies->count; h++) sheaf_tally_add(tallies->each[h], &rows[h]);
}

double sheaf_tallies_loss(const sheaf_tallies *tallies) {
    double loss = 0;
    for (int h = 0; h < tallies->count; h++)
        loss += tallies->each[h]->head.weight * tallies->each[h]->loss;
    return loss;
}

static void export_bins(const sheaf_tallies *tallies, Sheaf__Evaluation *share, size_t count) {
    share->n_bins = share->n_positives = share->n_negatives = count;
    share->bins = g_new(uint32_t, count);
    share->positives = g_new(double, count);
    share->negatives = g_new(double, count);
    size_t at = 0;
    for (int h = 0; h < tallies->count; h++) {
        const GArray *bins = tallies->each[h]->histogram.bins;
        for (guint i = 0; i < bins->len; i++, at++) {
            const sheaf_bin *bin = &g_array_index(bins, sheaf_bin, i);
            share->bins[at] = bin->key;
            share->positives[at] = bin->positives;
            share->negatives[at] = bin->negatives;
        }
    }
}

Sheaf__Evaluation *sheaf_tallies_export(sheaf_tallies *tallies, int64_t step) {
    Sheaf__Evaluation *share = g_new(Sheaf__Evaluation, 1);
    sheaf__evaluation__init(share);
    share->step = step;
    share->rows = tallies->rows;
    share->weight = tallies->weight;
    share->n_heads = (size_t)tallies->count;
    share->heads = g_new(Sheaf__HeadSums *, share->n_heads);
    size_t bins = 0;
    for (int h = 0; h < tallies->count; h++) {
        share->heads[h] = sheaf_tally_export(tallies->each[h]);
        bins += share->heads[h]->bins;
    }
    export_bins(tallies, share, bins);
    return share;
}

void sheaf_tallies_merge(sheaf_tallies *tallies, const Sheaf__Evaluation *share) {
    if (!share->first_bin) {
        tallies->rows += share->rows;
        tallies->weight += share->weight;
    }
    size_t count = MIN(share->n_bins, MIN(share->n_positives, share->n_negatives));
    size_t end = 0; /* of a head's bins, among those of the whole share */
    for (size_t h = 0, i = 0; h < MIN(share->n_heads, (size_t)tallies->count); h++) {
        if (!share->first_bin) sheaf_tally_merge(tallies->each[h], share->heads[h]);
        for (end += share->heads[h]->bins; i < count && share->first_bin + i < end; i++)
            sheaf_histogram_add(&tallies->each[h]->histogram,
                                (sheaf_bin){.key = share->bins[i],
                                            .positives = share->positives[i],
                                            .negatives = share->negatives[i]});
    }
}
