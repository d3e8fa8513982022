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

/* A row's one prediction, or the number of its likeliest class. */
static float verdict_of(const float *predictions, size_t width) {
    size_t best = 0;
    for (size_t c = 1; c < width; c++) best = predictions[c] > predictions[best] ? c : best;
    return width > 1 ? (float)best : *predictions;
}

static void add_terms(sheaf_tally *tally, const sheaf_scored_rows *rows, const float *predictions) {
    for (size_t m = 0; sheaf_metric_list[m]; m++) {
        const sheaf_metric *metric = sheaf_metric_list[m];
        if (!metric->term || !sheaf_metric_suits(metric, tally->head.loss)) continue;
        for (size_t i = 0; i < rows->count; i++) {
            if (!sheaf_row_is_labelled(rows, i)) continue;
            float verdict = verdict_of(predictions + i * rows->width, rows->width);
            tally->sums[m] += rows->weights[i] * metric->term(verdict, rows->labels[i]);
        }
    }
}

void sheaf_tally_add(sheaf_tally *tally, const sheaf_scored_rows *rows) {
    const sheaf_loss *loss = tally->head.loss;
    float *predictions =
        sheaf_buffer_reserve(&tally->predictions, rows->count * rows->width * sizeof(float));
    sheaf_loss_predict(loss, rows, predictions);
    for (size_t i = 0; i < rows->count; i++) {
        if (!sheaf_row_is_labelled(rows, i)) continue;
        double weight = rows->weights[i];
        tally->rows++;
        tally->weight += weight;
        tally->loss += weight * loss->value(rows, i);
        tally->labels += weight * rows->labels[i];
        if (loss->binary_labels)
            sheaf_histogram_add(&tally->histogram,
                                sheaf_bin_of_row(predictions[i], rows->labels[i], weight));
    }
    add_terms(tally, rows, predictions);
}

Sheaf__HeadSums *sheaf_tally_export(sheaf_tally *tally) {
    sheaf_histogram_sort(&tally->histogram);
    Sheaf__HeadSums *sums = g_new(Sheaf__HeadSums, 1);
    sheaf__head_sums__init(sums);
    sums->rows = tally->rows;
    sums->weight = tally->weight;
    sums->loss = tally->loss;
    sums->labels = tally->labels;
    sums->n_sums = count_metrics();
    sums->sums = g_memdup2(tally->sums, sums->n_sums * sizeof *sums->sums);
    sums->shift = tally->histogram.shift;
    sums->bins = tally->histogram.bins->len;
    return sums;
}

void sheaf_tally_merge(sheaf_tally *tally, const Sheaf__HeadSums *sums) {
    tally->rows += sums->rows;
    tally->weight += sums->weight;
    tally->loss += sums->loss;
    tally->labels += sums->labels;
    for (size_t m = 0; m < sums->n_sums && sheaf_metric_list[m]; m++)
        tally->sums[m] += sums->sums[m];
    tally->histogram.shift = MAX(tally->histogram.shift, MIN(sums->shift, 31));
}
