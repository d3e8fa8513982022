/* The share of rows whose likeliest class is their label, as scikit-learn's accuracy_score. */
#include "worker/metrics/metric.h"

static double term(double prediction, double label) {
    return prediction == label;
}

static double value(const sheaf_tally *tally, double sum) {
    return sum / tally->weight;
}

const sheaf_metric sheaf_metric_accuracy = {
    .name = "accuracy",
    .uses = SHEAF_FOR_CLASSES,
    .term = term,
    .value = value,
};
