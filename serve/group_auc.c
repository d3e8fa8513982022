#include "serve/group_auc.h"

#include <math.h>

#include "base/random.h"
#include "worker/metrics/histogram.h"

/* Groups are spread over buckets, so that growing and sorting one needs little spare memory. */
enum { BUCKETS = 256, MOST_BINS = 1 << 20 };

typedef struct __attribute__((packed)) {
    uint64_t group;
    float probability, label, weight;
} row;

struct sheaf_group_auc {
    GArray *buckets[BUCKETS]; /* of row */
};

sheaf_group_auc *sheaf_group_auc_new(void) {
    sheaf_group_auc *groups = g_new(sheaf_group_auc, 1);
    for (int i = 0; i < BUCKETS; i++) groups->buckets[i] = g_array_new(false, false, sizeof(row));
    return groups;
}

void sheaf_group_auc_free(sheaf_group_auc *groups) {
    if (!groups) return;
    for (int i = 0; i < BUCKETS; i++) g_array_unref(groups->buckets[i]);
    g_free(groups);
}

void sheaf_group_auc_add(sheaf_group_auc *groups, uint64_t group, float probability, float label,
                         float weight) {
    row added = {.group = group, .probability = probability, .label = label, .weight = weight};
    g_array_append_val(groups->buckets[sheaf_mix(group) % BUCKETS], added);
}

static gint by_group(gconstpointer a, gconstpointer b) {
    uint64_t x = ((const row *)a)->group;
    uint64_t y = ((const row *)b)->group;
    return (x > y) - (x < y);
}

static double auc_of(const row *rows, guint count) {
    g_auto(sheaf_histogram) histogram = sheaf_histogram_of(MOST_BINS);
    for (const row *r = rows; r < rows + count; r++)
        sheaf_histogram_add(&histogram, sheaf_bin_of_row(r->probability, r->label, r->weight));
    sheaf_histogram_sort(&histogram);
    return sheaf_histogram_auc(&histogram);
}

double sheaf_group_auc_value(sheaf_group_auc *groups) {
    double sum = 0;
    double counted = 0;
    for (int i = 0; i < BUCKETS; i++) {
        GArray *bucket = groups->buckets[i];
        g_array_sort(bucket, by_group);
        const row *rows = (const row *)bucket->data;
        for (guint first = 0, end = 0; first < bucket->len; first = end) {
            while (end < bucket->len && rows[end].group == rows[first].group) end++;
            double auc = auc_of(rows + first, end - first);
            if (isnan(auc)) continue;
            sum += auc * (end - first);
            counted += end - first;
        }
    }
    return counted > 0 ? sum / counted : NAN;
}
