/* The area under the precision-recall curve, as scikit-learn's average_precision_score: the mean,
 * over the positive rows, of the precision among the rows that are predicted at least as high. */
#include "worker/metrics/metric.h"

static double value(const sheaf_tally *tally, double sum G_GNUC_UNUSED) {
    const GArray *bins = tally->histogram.bins;
    double positives = 0;
    double negatives = 0;
    double precisions = 0;
    for (guint i = bins->len; i--;) {
        const sheaf_bin *bin = &g_array_index(bins, sheaf_bin, i);
        positives += bin->positives;
        negatives += bin->negatives;
        if (bin->positives > 0) precisions += bin->positives * positives / (positives + negatives);
    }
    return precisions / positives;
}

const sheaf_metric sheaf_metric_pr_auc = {
    .name = "pr_auc",
    .uses = SHEAF_FOR_BINARY_LABELS,
    .value = value,
    .undefined = "PR-AUC is undefined, as no row is positive",
};
