#include "ps/hash_order.h"

#include <glib.h>
#include <stdlib.h>

#include "base/random.h"

enum { MOST_INSERTED = 32 }; /* keys of one bucket; more are left to qsort */

static int by_hash(const void *x, const void *y, void *keys) {
    uint64_t a = sheaf_mix(((const uint64_t *)keys)[*(const uint32_t *)x]);
    uint64_t b = sheaf_mix(((const uint64_t *)keys)[*(const uint32_t *)y]);
    return (a > b) - (a < b);
}

static void sort_by_insertion(const uint64_t *keys, size_t count, uint32_t *order) {
    for (size_t i = 1; i < count; i++) {
        uint32_t position = order[i];
        uint64_t hash = sheaf_mix(keys[position]);
        size_t at = i;
        for (; at && sheaf_mix(keys[order[at - 1]]) > hash; at--) order[at] = order[at - 1];
        order[at] = position;
    }
}

/* Deals the keys into about as many buckets, which leaves each near its place. */
void sheaf_order_by_hash(const uint64_t *keys, size_t count, uint32_t *order) {
    if (!count) return;
    uint64_t least = UINT64_MAX;
    uint64_t most = 0;
    for (size_t i = 0; i < count; i++) {
        least = MIN(least, sheaf_mix(keys[i]));
        most = MAX(most, sheaf_mix(keys[i]));
    }
    int shift = MAX((int)g_bit_storage(most - least) - (int)g_bit_storage(count), 0);
    size_t buckets = ((most - least) >> shift) + 1;
    g_autofree uint32_t *starts = g_new0(uint32_t, buckets);
    for (size_t i = 0; i < count; i++) starts[(sheaf_mix(keys[i]) - least) >> shift]++;
    uint32_t fullest = starts[0];
    for (size_t b = 1; b < buckets; b++) {
        fullest = MAX(fullest, starts[b]);
        starts[b] += starts[b - 1];
    }
    for (size_t i = 0; i < count; i++)
        order[--starts[(sheaf_mix(keys[i]) - least) >> shift]] = (uint32_t)i;
    for (size_t b = 0; fullest > MOST_INSERTED && b < buckets; b++) {
        size_t length = (b + 1 < buckets ? starts[b + 1] : count) - starts[b];
        if (length > MOST_INSERTED)
            qsort_r(order + starts[b], length, sizeof *order, by_hash, (void *)keys);
    }
    sort_by_insertion(keys, count, order);
}
