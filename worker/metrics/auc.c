/* The area under the ROC curve, as scikit-learn's roc_auc_score. */
#include "worker/metrics/metric.h"

static double value(const sheaf_tally *tally, double sum G_GNUC_UNUSED) {
    return sheaf_histogram_auc(&tally->histogram);
}

const sheaf_metric sheaf_metric_auc = {
    .name = "auc",
    .uses = SHEAF_FOR_BINARY_LABELS,
    .value = value,
    .undefined = "AUC is undefined, as all rows are of one class",
};
