/* The root of the mean squared error. */
#include <math.h>

#include "worker/metrics/metric.h"

static double term(double prediction, double label) {
    return (prediction - label) * (prediction - label);
}

static double value(const sheaf_tally *tally, double sum) {
    return sqrt(sum / tally->weight);
}

const sheaf_metric sheaf_metric_rmse = {
    .name = "rmse",
    .uses = SHEAF_FOR_AMOUNTS,
    .term = term,
    .value = value,
};
