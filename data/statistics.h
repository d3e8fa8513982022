/* What is learned about the training rows as they pass, in constant memory. */
#pragma once

#include "data/schema.h"

enum { SHEAF_CENSUS_BITS = 12 };

typedef struct {
    sheaf_row_layout layout;
    int64_t rows, positives, bag_keys;
    double *means, *squares;              /* by numeric column; squares are about the mean */
    guint8 ranks[1 << SHEAF_CENSUS_BITS]; /* a HyperLogLog sketch of the keys */
} sheaf_census;

sheaf_census *sheaf_census_new(sheaf_row_layout layout);
void sheaf_census_free(sheaf_census *census);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_census, sheaf_census_free)

void sheaf_census_add(sheaf_census *census, const guint8 *row, const uint64_t *bag_keys);

/* The number of distinct keys, to within about 2%. */
double sheaf_census_keys(const sheaf_census *census);

/* The standard deviation of a numeric column, or 1 if it is constant. */
double sheaf_census_deviation(const sheaf_census *census, uint32_t column);
