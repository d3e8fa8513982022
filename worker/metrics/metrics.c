/* The list of metrics. */
#include "worker/metrics/metric.h"

extern const sheaf_metric sheaf_metric_auc, sheaf_metric_rmse, sheaf_metric_pr_auc,
    sheaf_metric_calibration, sheaf_metric_accuracy;

const sheaf_metric *const sheaf_metric_list[] = {
    &sheaf_metric_auc,
    &sheaf_metric_rmse,
    &sheaf_metric_pr_auc,
    &sheaf_metric_calibration,
    &sheaf_metric_accuracy,
    &sheaf_metric_constant_loss,
    NULL,
};

bool sheaf_metric_suits(const sheaf_metric *metric, const sheaf_loss *loss) {
    if (loss == &sheaf_loss_given) return false;
    if (loss->has_classes) return metric->uses & SHEAF_FOR_CLASSES;
    return metric->uses & (loss->binary_labels ? SHEAF_FOR_BINARY_LABELS : SHEAF_FOR_AMOUNTS);
}
