/* A stack of equal rows, numbered from 1. They lie end to end in chunks, so growing moves none, and
 * shrinking gives pages back.
 *
 * In a stack that spills, only the first chunks are hot, which is to say in memory. The others are
 * cold, and lie in a mapped file. */
#pragma once

#include "base/prefetch.h"
#include "ps/spill.h"

typedef struct {
    size_t row_bytes;
    int chunk_shift; /* a chunk has 1 << chunk_shift rows */
    GPtrArray *chunks;
    guint hot_chunks;
    uint32_t count;
    uint32_t touched;   /* the rows that may have pages */
    sheaf_spill *spill; /* NULL unless it spills */
    sheaf_spill_file *file;
} sheaf_row_stack;

/* It keeps a reference to `spill`, which may be NULL. */
sheaf_row_stack sheaf_row_stack_of(size_t row_bytes, sheaf_spill *spill);
void sheaf_row_stack_clear(sheaf_row_stack *stack);
/* Adds row number `count`, and leaves its bytes to the caller. `name` is for the message if memory
 * runs out. */
void *sheaf_row_stack_push(sheaf_row_stack *stack, const char *name, GError **error);
/* Releases the memory of rows that were taken off by lowering `count`, once that is worthwhile. */
void sheaf_row_stack_trim(sheaf_row_stack *stack);

/* Moves chunks between memory and the file, so that the stacks which share the memory each have the
 * same part of their rows in it. Rows keep their numbers, but not their addresses. */
bool sheaf_row_stack_balance(sheaf_row_stack *stack, const char *name, GError **error);

/* The rows up to this number are hot. */
static inline uint32_t sheaf_row_stack_hot_rows(const sheaf_row_stack *stack) {
    return (uint32_t)MIN((uint64_t)stack->hot_chunks << stack->chunk_shift, stack->count);
}

static inline void *sheaf_row_stack_at(const sheaf_row_stack *stack, uint32_t row) {
    char *chunk = stack->chunks->pdata[(row - 1) >> stack->chunk_shift];
    return chunk + ((row - 1) & ((1U << stack->chunk_shift) - 1)) * stack->row_bytes;
}
