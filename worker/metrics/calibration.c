/* The mean prediction over the mean label, which is 1 for a model that is right on average. */
#include "worker/metrics/metric.h"

static double term(double prediction, double label G_GNUC_UNUSED) {
    return prediction;
}

static double value(const sheaf_tally *tally, double sum) {
    return sum / tally->labels;
}

const sheaf_metric sheaf_metric_calibration = {
    .name = "calibration",
    .uses = SHEAF_FOR_BINARY_LABELS | SHEAF_FOR_AMOUNTS,
    .term = term,
    .value = value,
    .undefined = "calibration is undefined, as the mean label is 0",
};
