/* A metric: one number that says how good a head's predictions are.
 *
 * Each is one file in this folder, and one entry in metrics.c. It is read from a tally, which
 * workers fill apart and then merge, so it needs no message of its own. */
#pragma once

#include "worker/metrics/tally.h"

/* The heads that a metric makes sense for, by their losses. */
typedef enum {
    SHEAF_FOR_BINARY_LABELS = 1 << 0,
    SHEAF_FOR_AMOUNTS = 1 << 1,
    SHEAF_FOR_CLASSES = 1 << 2,
} sheaf_metric_use;

typedef struct {
    const char *name; /* its key in `eval`'s output */
    unsigned uses;    /* of sheaf_metric_use */
    /* Optional: a number for each row, whose weighted sum the tally keeps for this metric. Where
     * there are classes, the prediction is the number of the likeliest. */
    double (*term)(double prediction, double label);
    /* `sum` is that of `term`. The tally has some weight, and its histogram is sorted. Gives NaN or
     * an infinity where the metric is undefined. */
    double (*value)(const sheaf_tally *tally, double sum);
    const char *undefined; /* optional: the note that then tells the user why */
} sheaf_metric;

/* All metrics in the order in which they are reported, then NULL. */
extern const sheaf_metric *const sheaf_metric_list[];

extern const sheaf_metric sheaf_metric_constant_loss;

bool sheaf_metric_suits(const sheaf_metric *metric, const sheaf_loss *loss);
