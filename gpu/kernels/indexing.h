/* Kernels that read, write or add up rows by index, and pool them in bags. */
#pragma once

#include "gpu/kernels/threads.h"

/* The row of [outer, size, inner] that element `i` of [outer, count, inner] belongs to. */
SHEAF_PORTABLE int64_t indexed_row(const sheaf_card_index *index, int64_t i) {
    int64_t row = i / index->inner;
    int64_t place = index->place_bytes == 4 ? ((const int32_t *)index->places)[row % index->count]
                                            : ((const int64_t *)index->places)[row % index->count];
    return row / index->count * index->size + place + (place < 0 ? index->size : 0);
}

SHEAF_PORTABLE int64_t indexed_element(const sheaf_card_index *index, int64_t i) {
    return indexed_row(index, i) * index->inner + i % index->inner;
}

SHEAF_THREAD(take, indexing) {
    a->out[i] = a->in[indexed_element(&a->index, i)];
}

/* A thread for each element of the input. No place may repeat. */
SHEAF_THREAD(put, indexing) {
    a->out[indexed_element(&a->index, i)] = a->in[i];
}

/* Many threads add to one row. Floats would make its sum depend on their order, so terms are added
 * as integers, in a unit that suits the row's largest. That keeps more digits than a float has of
 * any term that is not far smaller. The first two kernels have a thread for each term. */

enum { INFINITY_BITS = 0x7f800000, FRACTION_BITS = 23 };

SHEAF_THREAD(scatter_scale, scatter) {
    sheaf_float_bits term = {fabsf(a->in[i])};
    uint32_t *largest = &a->largest[indexed_row(&a->index, i)];
    if (term.bits > *largest) sheaf_atomic_max(largest, term.bits);
}

/* The row's unit is 2 to this power. */
SHEAF_PORTABLE int unit_of(const sheaf_scatter_arguments *a, int64_t row) {
    return (int)(a->largest[row] >> FRACTION_BITS) - 126 - (int)a->digits;
}

SHEAF_THREAD(scatter_add, scatter) {
    int64_t row = indexed_row(&a->index, i);
    if (a->in[i] == 0 || a->largest[row] >= INFINITY_BITS) return;
    sheaf_atomic_add(&a->sums[row * a->index.inner + i % a->index.inner],
                     llrint(ldexp((double)a->in[i], -unit_of(a, row))));
}

/* A term that is not finite makes its whole row NaN. */
SHEAF_THREAD(scatter_round, scatter) {
    int64_t row = i / a->index.inner;
    a->out[i] =
        a->largest[row] >= INFINITY_BITS ? NAN : (float)ldexp((double)a->sums[i], unit_of(a, row));
}

/* Both kernels for bags have a thread for each column of each bag. */
typedef struct {
    int64_t first, end; /* the column's elements, which are `width` apart */
    int64_t largest;    /* the first of those, or a NaN; only for a maximum */
    float divisor;
} bag_column;

SHEAF_PORTABLE bag_column bag_column_of(const sheaf_bag_arguments *a, int64_t i) {
    const int64_t *start = &a->starts[i / a->width];
    bag_column c;
    c.largest = c.first = start[0] * a->width + i % a->width;
    c.end = start[1] * a->width;
    c.divisor = a->pooling == SHEAF_CARD_BAG_MEAN ? (float)(start[1] - start[0]) : 1;
    for (int64_t at = c.first; a->pooling == SHEAF_CARD_BAG_MAX && at < c.end; at += a->width)
        if (a->rows[at] > a->rows[c.largest] || isnan(a->rows[at])) c.largest = at;
    return c;
}

SHEAF_PORTABLE bool counts_in_bag(const sheaf_bag_arguments *a, bag_column c, int64_t at) {
    return a->pooling != SHEAF_CARD_BAG_MAX || at == c.largest;
}

SHEAF_THREAD(bag, bag) {
    bag_column c = bag_column_of(a, i);
    float y = 0;
    for (int64_t at = c.first; at < c.end; at += a->width)
        if (counts_in_bag(a, c, at)) y += a->rows[at] / c.divisor;
    a->out[i] = y;
}

SHEAF_THREAD(bag_grad, bag) {
    bag_column c = bag_column_of(a, i);
    for (int64_t at = c.first; at < c.end; at += a->width)
        a->out[at] = counts_in_bag(a, c, at) ? a->dy[i] / c.divisor : 0;
}
