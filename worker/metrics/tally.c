#include "worker/metrics/tally.h"

#include "worker/metrics/metric.h"

static size_t count_metrics(void) {
    size_t count = 0;
    while (sheaf_metric_list[count]) count++;
    return count;
}

sheaf_tally *sheaf_tally_new(const sheaf_head *head, guint most_bins) {
    sheaf_tally *tally = g_new(sheaf_tally, 1);
    *tally = (sheaf_tally){.head = *head,
                           .sums = g_new0(double, count_metrics()),
                           .histogram = sheaf_histogram_of(most_bins)};
    return tally;
}

void sheaf_tally_free(sheaf_tally *tally) {
    if (!tally) return;
    g_free(tally->sums);
    sheaf_histogram_clear(&tally->histogram);
    sheaf_buffer_clear(&tally->predictions);
    g_free(tally);
}

void sheaf_tally_add(sheaf_tally *tally, const sheaf_scored_rows *rows) {
    const sheaf_loss *loss = tally->head.loss;
    float *predictions = sheaf_buffer_reserve(&tally->predictions, rows->count * sizeof(float));
    sheaf_loss_predict(loss, rows, predictions);
    tally->rows += (int64_t)rows->count;
    for (size_t i = 0; i < rows->count; i++) {
        double weight = rows->weights[i];
        tally->weight += weight;
        tally->loss += weight * loss->value(rows, i);
        tally->labels += weight * rows->labels[i];
        if (loss->binary_labels)
            sheaf_histogram_add(&tally->histogram,
                                sheaf_bin_of_row(predictions[i], rows->labels[i], weight));
    }
    for (size_t m = 0; sheaf_metric_list[m]; m++) {
        const sheaf_metric *metric = sheaf_metric_list[m];
        if (!metric->term || !sheaf_metric_suits(metric, loss)) continue;
        for (size_t i = 0; i < rows->count; i++)
            tally->sums[m] += rows->weights[i] * metric->term(predictions[i], rows->labels[i]);
    }
}

Sheaf__Evaluation *sheaf_tally_export(sheaf_tally *tally, int64_t step) {
    sheaf_histogram_sort(&tally->histogram);
    size_t count = tally->histogram.bins->len;
    Sheaf__Evaluation *share = g_new(Sheaf__Evaluation, 1);
    sheaf__evaluation__init(share);
    share->step = step;
    share->rows = tally->rows;
    share->weight = tally->weight;
    share->loss = tally->loss;
    share->labels = tally->labels;
    share->n_sums = count_metrics();
    share->sums = g_memdup2(tally->sums, share->n_sums * sizeof *share->sums);
    share->shift = tally->histogram.shift;
    share->n_bins = share->n_positives = share->n_negatives = count;
    share->bins = g_new(uint32_t, count);
    share->positives = g_new(double, count);
    share->negatives = g_new(double, count);
    for (size_t i = 0; i < count; i++) {
        const sheaf_bin *bin = &g_array_index(tally->histogram.bins, sheaf_bin, i);
        share->bins[i] = bin->key;
        share->positives[i] = bin->positives;
        share->negatives[i] = bin->negatives;
    }
    return share;
}

static void merge_sums(sheaf_tally *tally, const Sheaf__Evaluation *share) {
    tally->rows += share->rows;
    tally->weight += share->weight;
    tally->loss += share->loss;
    tally->labels += share->labels;
    for (size_t m = 0; m < share->n_sums && sheaf_metric_list[m]; m++)
        tally->sums[m] += share->sums[m];
}

void sheaf_tally_merge(sheaf_tally *tally, const Sheaf__Evaluation *share) {
    if (!share->first_bin) merge_sums(tally, share);
    tally->histogram.shift = MAX(tally->histogram.shift, MIN(share->shift, 31));
    size_t count = MIN(share->n_bins, MIN(share->n_positives, share->n_negatives));
    for (size_t i = 0; i < count; i++)
        sheaf_histogram_add(&tally->histogram, (sheaf_bin){.key = share->bins[i],
                                                           .positives = share->positives[i],
                                                           .negatives = share->negatives[i]});
}
