/* The loss of the best prediction that is the same for every row: the one that a model must beat.
 */
#include <math.h>

#include "worker/metrics/metric.h"

static double term(double prediction G_GNUC_UNUSED, double label) {
    return label * label;
}

static double value(const sheaf_tally *tally, double sum) {
    if (!tally->head.loss->of_best_constant) return NAN;
    double mean = tally->labels / tally->weight;
    double mean_square = sum / tally->weight;
    double variance = mean_square - mean * mean;
    bool only_rounding = variance < 1e-12 * mean_square;
    return fabs(tally->head.loss->of_best_constant(mean, only_rounding ? 0 : variance));
}

const sheaf_metric sheaf_metric_constant_loss = {
    .name = "constant_loss",
    .uses = SHEAF_FOR_BINARY_LABELS | SHEAF_FOR_AMOUNTS,
    .term = term,
    .value = value,
};
