/* The loop that broadcasting, reducing and transposing kernels share. It visits an index space in
 * planes of its last two axes, with a pointer and two strides for each operand. */
#pragma once

#include "graph/ir/op.h"

enum { SHEAF_MOST_OPERANDS = 9 };

typedef struct {
    char *at[SHEAF_MOST_OPERANDS];
    int64_t step[SHEAF_MOST_OPERANDS],
        pitch[SHEAF_MOST_OPERANDS]; /* bytes to the next column, and row */
    int64_t rows, columns;
} sheaf_plane;

/* A part of a plane. */
typedef struct {
    int64_t row, column, rows, columns;
} sheaf_patch;

static inline char *sheaf_plane_at(const sheaf_plane *plane, int operand, sheaf_patch patch) {
    return plane->at[operand] + patch.row * plane->pitch[operand] +
           patch.column * plane->step[operand];
}

typedef void (*sheaf_plane_visitor)(const sheaf_plane *plane, const void *data);

typedef struct {
    sheaf_type space;
    int operands;
    char *data[SHEAF_MOST_OPERANDS];
    int64_t strides[SHEAF_MOST_OPERANDS][SHEAF_MAX_RANK]; /* bytes */
} sheaf_loop;

/* Adds an operand that broadcasts to the loop's space. */
void sheaf_loop_add(sheaf_loop *loop, const sheaf_tensor *operand);

/* Drops axes of size 1, and joins neighbours that every operand steps through as one. */
void sheaf_loop_merge_axes(sheaf_loop *loop);

/* Merges the axes, so that rows are as long as possible, and visits the planes. Operand 0 is
 * the output. The call's threads share its elements, and each of those is visited in order. */
void sheaf_loop_visit(sheaf_loop *loop, sheaf_plane_visitor visit, const void *data,
                      const sheaf_call *call);

/* Copies operand 1 to operand 0. */
void sheaf_loop_copy(sheaf_loop *loop, const sheaf_call *call);

/* In eight chains, which the compiler vectorises. */
static inline float sheaf_sum_of(const float *x, size_t count) {
    enum { CHAINS = 8 };
    float sums[CHAINS] = {0};
    size_t i = 0;
    for (; i + CHAINS <= count; i += CHAINS)
        for (size_t c = 0; c < CHAINS; c++) sums[c] += x[i + c];
    float total =
        ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
    for (; i < count; i++) total += x[i];
    return total;
}

/* Widens the dimensions of `type` so that `other` broadcasts to it. */
bool sheaf_broadcast(sheaf_type *type, const sheaf_type *other, GError **error);

/* A tensor seen as [outer, size, inner], where `size` spans some of its axes. */
typedef struct {
    size_t outer, size, inner;
} sheaf_axis;

static inline sheaf_axis sheaf_axis_of(const sheaf_type *type, int from, int to) {
    return (sheaf_axis){(size_t)sheaf_type_span(type, 0, from),
                        (size_t)sheaf_type_span(type, from, to),
                        (size_t)sheaf_type_span(type, to, type->rank)};
}
