#include "worker/metrics/histogram.h"

#include <math.h>
#include <string.h>

sheaf_histogram sheaf_histogram_of(guint limit) {
    return (sheaf_histogram){.bins = g_array_new(false, false, sizeof(sheaf_bin)), .limit = limit};
}

void sheaf_histogram_clear(sheaf_histogram *histogram) {
    g_clear_pointer(&histogram->bins, g_array_unref);
}

/* A positive float's bits ascend with it. Anything else gives 0. */
static uint32_t bits_of(float value) {
    uint32_t bits = 0;
    if (value > 0) memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Above a half, the key follows the distance to 1, which a float holds exactly. Dropping low bits
 * then costs confident positives no more than confident negatives. */
sheaf_bin sheaf_bin_of_row(float probability, float label, double weight) {
    uint32_t key =
        probability > 0.5F ? 2 * bits_of(0.5F) - bits_of(1 - probability) : bits_of(probability);
    return (sheaf_bin){.key = key, .positives = weight * label, .negatives = weight * (1 - label)};
}

static gint by_key(gconstpointer a, gconstpointer b) {
    uint32_t x = ((const sheaf_bin *)a)->key;
    uint32_t y = ((const sheaf_bin *)b)->key;
    return (x > y) - (x < y);
}

static void join_equal_bins(sheaf_histogram *histogram) {
    sheaf_bin *bins = (sheaf_bin *)(void *)histogram->bins->data;
    guint kept = 0;
    for (guint i = 0; i < histogram->bins->len; i++) {
        bins[i].key &= UINT32_MAX << MIN(histogram->shift, 31);
        if (kept && bins[kept - 1].key == bins[i].key) {
            bins[kept - 1].positives += bins[i].positives;
            bins[kept - 1].negatives += bins[i].negatives;
        } else {
            bins[kept++] = bins[i];
        }
    }
    g_array_set_size(histogram->bins, kept);
}

void sheaf_histogram_sort(sheaf_histogram *histogram) {
    g_array_sort(histogram->bins, by_key);
    join_equal_bins(histogram);
    while (histogram->bins->len > histogram->limit) {
        histogram->shift++;
        join_equal_bins(histogram);
    }
}

void sheaf_histogram_add(sheaf_histogram *histogram, sheaf_bin bin) {
    g_array_append_val(histogram->bins, bin);
    if (histogram->bins->len >= 2 * histogram->limit) sheaf_histogram_sort(histogram);
}

double sheaf_histogram_auc(const sheaf_histogram *histogram) {
    double positives = 0;
    double negatives = 0;
    double ordered = 0; /* pairs in which the positive is higher; a tie counts half */
    for (guint i = 0; i < histogram->bins->len; i++) {
        const sheaf_bin *bin = &g_array_index(histogram->bins, sheaf_bin, i);
        ordered += bin->positives * (negatives + bin->negatives / 2);
        positives += bin->positives;
        negatives += bin->negatives;
    }
    return positives > 0 && negatives > 0 ? ordered / positives / negatives : NAN;
}
