/* The loop that broadcasting, reducing and transposing kernels share. It visits an index space in
 * runs along the last axis, with a pointer and a step for each operand. */
#pragma once

#include "graph/ir/op.h"

enum { SHEAF_MOST_OPERANDS = 9 };

typedef struct {
    char *at[SHEAF_MOST_OPERANDS];
    int64_t step[SHEAF_MOST_OPERANDS]; /* bytes */
    int64_t count;
} sheaf_loop_run;

typedef struct {
    sheaf_type space;
    int operands;
    char *data[SHEAF_MOST_OPERANDS];
    int64_t strides[SHEAF_MOST_OPERANDS][SHEAF_MAX_RANK]; /* bytes */
} sheaf_loop;

/* Adds an operand that broadcasts to the loop's space. */
void sheaf_loop_add(sheaf_loop *loop, const sheaf_tensor *operand);

/* Merges the axes that it can, so runs are as long as possible, and visits them in order. */
void sheaf_loop_visit(sheaf_loop *loop, void (*visit)(const sheaf_loop_run *run, const void *data),
                      const void *data);

/* Copies operand 1 to operand 0. */
void sheaf_loop_copy(sheaf_loop *loop, sheaf_dtype dtype);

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
