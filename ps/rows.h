/* A stack of equal rows of floats, numbered from 1. They lie end to end in chunks, so growing moves
 * none, and shrinking gives pages back. */
#pragma once

#include "base/error.h"
#include "base/prefetch.h"

typedef struct {
    size_t floats;
    int chunk_shift; /* a chunk has 1 << chunk_shift rows */
    GPtrArray *chunks;
    uint32_t count;
    uint32_t touched; /* the rows that may have pages */
} sheaf_row_stack;

sheaf_row_stack sheaf_row_stack_of(size_t floats);
void sheaf_row_stack_clear(sheaf_row_stack *stack);
/* Adds row number `count`, all zeros. `name` is for the message if memory runs out. */
float *sheaf_row_stack_push(sheaf_row_stack *stack, const char *name, GError **error);
/* Releases the memory of rows that were taken off by lowering `count`, once that is worthwhile. */
void sheaf_row_stack_trim(sheaf_row_stack *stack);

static inline void sheaf_row_prefetch(const float *row, size_t floats) {
    for (size_t at = 0; at < MIN(floats, 64); at += 16) sheaf_prefetch(row + at);
    sheaf_prefetch(row + floats - 1);
}

static inline float *sheaf_row_stack_at(const sheaf_row_stack *stack, uint32_t row) {
    float *chunk = stack->chunks->pdata[(row - 1) >> stack->chunk_shift];
    return chunk + ((row - 1) & ((1U << stack->chunk_shift) - 1)) * stack->floats;
}
