#include "data/statistics.h"

#include <math.h>

#include "base/random.h"
#include "data/segments.h"

enum { REGISTERS = 1 << SHEAF_CENSUS_BITS };

sheaf_census *sheaf_census_new(sheaf_row_layout layout) {
    sheaf_census *census = g_new0(sheaf_census, 1);
    census->layout = layout;
    census->means = g_new0(double, layout.numeric + 1);
    census->squares = g_new0(double, layout.numeric + 1);
    return census;
}

void sheaf_census_free(sheaf_census *census) {
    if (!census) return;
    g_free(census->means);
    g_free(census->squares);
    g_free(census);
}

static void add_keys(sheaf_census *census, const uint64_t *keys, size_t count, size_t pitch) {
    for (size_t i = 0; i < count; i++) {
        uint64_t hash = sheaf_mix(keys[i * pitch]);
        guint8 rank = (guint8)(__builtin_clzll(hash | (REGISTERS - 1)) + 1);
        if (rank > census->ranks[hash % REGISTERS]) census->ranks[hash % REGISTERS] = rank;
    }
}

void sheaf_census_add(sheaf_census *census, const guint8 *row, const uint64_t *bag_keys) {
    const sheaf_row_layout *layout = &census->layout;
    const float *numerics = (const float *)(row + layout->numerics);
    double share = 1 / (double)++census->rows;
    census->positives += *(const float *)(row + layout->label) > 0;
    for (uint32_t i = 0; i < layout->numeric; i++) { /* Welford's update */
        double gap = numerics[i] - census->means[i];
        census->means[i] += gap * share;
        census->squares[i] += gap * (numerics[i] - census->means[i]);
    }
    add_keys(census, (const uint64_t *)row, layout->categorical, 1);
    size_t in_bags = sheaf_row_bag_keys(layout, row);
    if (in_bags)
        add_keys(census, bag_keys + *(const uint64_t *)(row + layout->bag_start), in_bags,
                 layout->item_words);
    census->bag_keys += (int64_t)in_bags;
}

double sheaf_census_keys(const sheaf_census *census) {
    double sum = 0;
    int empty = 0;
    for (int i = 0; i < REGISTERS; i++) {
        sum += ldexp(1, -census->ranks[i]);
        empty += !census->ranks[i];
    }
    double estimate = 0.7213 * REGISTERS * REGISTERS / sum;
    return empty && estimate < 2.5 * REGISTERS ? REGISTERS * log((double)REGISTERS / empty)
                                               : estimate;
}

double sheaf_census_deviation(const sheaf_census *census, uint32_t column) {
    double variance = census->squares[column] / (double)MAX(census->rows, 1);
    return variance > 0 ? sqrt(variance) : 1;
}
