/* The weight of the positive and of the negative rows at each predicted probability, in bounded
 * memory. Metrics that rank rows are read from it.
 *
 * It starts with a bin for each float, which is exact, and joins neighbouring bins only when the
 * occupied ones pass a limit. So its resolution follows the predictions, however narrow their
 * range, and it is finest near 0 and near 1. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint32_t key; /* ascends with the probability */
    double positives, negatives;
} sheaf_bin;

typedef struct {
    GArray *bins;   /* of sheaf_bin */
    guint limit;    /* on the bins after sorting; there are up to twice as many before */
    uint32_t shift; /* the low bits of a key that sorting drops */
} sheaf_histogram;

sheaf_histogram sheaf_histogram_of(guint limit);
void sheaf_histogram_clear(sheaf_histogram *histogram);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sheaf_histogram, sheaf_histogram_clear)

/* The bin of one row. A label between 0 and 1 counts partly for each class. */
sheaf_bin sheaf_bin_of_row(float probability, float label, double weight);
void sheaf_histogram_add(sheaf_histogram *histogram, sheaf_bin bin);

/* Leaves the bins in ascending order of their keys, no two of which are equal. */
void sheaf_histogram_sort(sheaf_histogram *histogram);

/* The area under the ROC curve of a sorted histogram. NaN if its rows are all of one class. */
double sheaf_histogram_auc(const sheaf_histogram *histogram);
