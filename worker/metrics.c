#include "worker/metrics.h"

#include <math.h>
#include <string.h>

enum { MOST_BINS = 1 << 18 };

typedef struct {
    uint32_t key; /* ascends with the output; the dropped bits are 0 after compaction */
    double positives, negatives;
} bin;

sheaf_metrics *sheaf_metrics_new(sheaf_loss kind) {
    sheaf_metrics *metrics = g_new(sheaf_metrics, 1);
    *metrics = (sheaf_metrics){.kind = kind, .bins = g_array_new(false, false, sizeof(bin))};
    return metrics;
}

void sheaf_metrics_free(sheaf_metrics *metrics) {
    if (!metrics) return;
    g_array_unref(metrics->bins);
    g_free(metrics);
}

static uint32_t key_of(float output) {
    uint32_t bits = 0;
    if (output != 0) memcpy(&bits, &output, sizeof bits); /* -0 ties with 0 */
    return bits >> 31 ? ~bits : bits | 1U << 31;
}

static gint by_key(gconstpointer a, gconstpointer b) {
    uint32_t x = ((const bin *)a)->key;
    uint32_t y = ((const bin *)b)->key;
    return (x > y) - (x < y);
}

static void merge_equal_bins(sheaf_metrics *metrics) {
    bin *bins = (bin *)(void *)metrics->bins->data;
    guint kept = 0;
    for (guint i = 0; i < metrics->bins->len; i++) {
        bins[i].key &= UINT32_MAX << MIN(metrics->shift, 31);
        if (kept && bins[kept - 1].key == bins[i].key) {
            bins[kept - 1].positives += bins[i].positives;
            bins[kept - 1].negatives += bins[i].negatives;
        } else {
            bins[kept++] = bins[i];
        }
    }
    g_array_set_size(metrics->bins, kept);
}

static void compact(sheaf_metrics *metrics) {
    g_array_sort(metrics->bins, by_key);
    for (merge_equal_bins(metrics); metrics->bins->len > MOST_BINS; merge_equal_bins(metrics))
        metrics->shift++;
}

static void add_bin(sheaf_metrics *metrics, bin b) {
    g_array_append_val(metrics->bins, b);
    if (metrics->bins->len >= 2 * MOST_BINS) compact(metrics);
}

void sheaf_metrics_add(sheaf_metrics *metrics, const float *outputs, const float *labels,
                       const float *weights, size_t count) {
    metrics->rows += (int64_t)count;
    for (size_t i = 0; i < count; i++) {
        double weight = weights[i];
        metrics->weight += weight;
        metrics->loss += weight * sheaf_loss_of(metrics->kind, outputs[i], labels[i]);
        if (metrics->kind != SHEAF_LOSS_MSE)
            add_bin(metrics,
                    (bin){key_of(outputs[i]), weight * labels[i], weight * (1 - labels[i])});
    }
}

double sheaf_metrics_auc(sheaf_metrics *metrics) {
    compact(metrics);
    double positives = 0;
    double negatives = 0;
    double ordered = 0; /* pairs in which the positive is higher; a tie counts half */
    for (guint i = 0; i < metrics->bins->len; i++) {
        const bin *b = &g_array_index(metrics->bins, bin, i);
        ordered += b->positives * (negatives + b->negatives / 2);
        positives += b->positives;
        negatives += b->negatives;
    }
    return positives > 0 && negatives > 0 ? ordered / positives / negatives : NAN;
}

Sheaf__Evaluation *sheaf_metrics_export(sheaf_metrics *metrics, int64_t step) {
    compact(metrics);
    size_t count = metrics->bins->len;
    Sheaf__Evaluation *share = g_new(Sheaf__Evaluation, 1);
    sheaf__evaluation__init(share);
    share->step = step;
    share->rows = metrics->rows;
    share->weight = metrics->weight;
    share->loss = metrics->loss;
    share->shift = metrics->shift;
    share->n_bins = share->n_positives = share->n_negatives = count;
    share->bins = g_new(uint32_t, count);
    share->positives = g_new(double, count);
    share->negatives = g_new(double, count);
    for (size_t i = 0; i < count; i++) {
        const bin *b = &g_array_index(metrics->bins, bin, i);
        share->bins[i] = b->key;
        share->positives[i] = b->positives;
        share->negatives[i] = b->negatives;
    }
    return share;
}

void sheaf_metrics_merge(sheaf_metrics *metrics, const Sheaf__Evaluation *share) {
    metrics->rows += share->rows;
    metrics->weight += share->weight;
    metrics->loss += share->loss;
    metrics->shift = MAX(metrics->shift, MIN(share->shift, 31));
    for (size_t i = 0; i < MIN(share->n_bins, MIN(share->n_positives, share->n_negatives)); i++)
        add_bin(metrics, (bin){share->bins[i], share->positives[i], share->negatives[i]});
}
