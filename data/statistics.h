/* What is learned about the training rows as they pass, in constant memory. */
#pragma once

#include "data/segments.h"

/* Of the numbers that are not missing. */
typedef struct {
    int64_t count;
    double mean, squares; /* the squares are of the distances from the mean */
} sheaf_moments;

/* The standard deviation, or 1 if the numbers are all the same. */
double sheaf_moments_deviation(const sheaf_moments *moments);

typedef struct {
    const sheaf_feature *label;
    int64_t rows, positives; /* that have the label, and that have it above 0 */
} sheaf_label_counts;

enum { SHEAF_SKETCH_BITS = 12 };

typedef struct {
    const sheaf_schema *schema;
    int64_t rows;
    GArray *labels;          /* of sheaf_label_counts */
    sheaf_moments *numerics; /* for each of the model's floats, if any of them is standardized */
    guint8 ranks[1 << SHEAF_SKETCH_BITS]; /* a HyperLogLog sketch of the keys */
} sheaf_statistics;

sheaf_statistics *sheaf_statistics_new(const sheaf_schema *schema);
void sheaf_statistics_free(sheaf_statistics *statistics);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_statistics, sheaf_statistics_free)

void sheaf_statistics_add(sheaf_statistics *statistics, sheaf_row row);

/* The number of distinct keys, to within about 2%. */
double sheaf_statistics_keys(const sheaf_statistics *statistics);
