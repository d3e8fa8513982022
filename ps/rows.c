#include "ps/rows.h"

#include <string.h>
#include <sys/mman.h>

#include "base/pages.h"

enum { CHUNK_BYTES = 32 << 20 /* at least */ };

sheaf_row_stack sheaf_row_stack_of(size_t floats) {
    return (sheaf_row_stack){.floats = floats,
                             .chunk_shift =
                                 (int)g_bit_storage(CHUNK_BYTES / (floats * sizeof(float))),
                             .chunks = g_ptr_array_new()};
}

static size_t bytes_of(const sheaf_row_stack *stack, size_t rows) {
    return rows * stack->floats * sizeof(float);
}

static size_t chunk_bytes(const sheaf_row_stack *stack) {
    return bytes_of(stack, (size_t)1 << stack->chunk_shift);
}

static void keep_chunks(sheaf_row_stack *stack, guint count) {
    while (stack->chunks->len > count)
        sheaf_pages_free(g_ptr_array_steal_index(stack->chunks, stack->chunks->len - 1),
                         chunk_bytes(stack));
}

void sheaf_row_stack_clear(sheaf_row_stack *stack) {
    keep_chunks(stack, 0);
    g_ptr_array_unref(stack->chunks);
}

float *sheaf_row_stack_push(sheaf_row_stack *stack, const char *name, GError **error) {
    if (stack->count >> stack->chunk_shift == stack->chunks->len) {
        void *chunk = sheaf_pages_new(chunk_bytes(stack), name, error);
        if (!chunk) return NULL;
        g_ptr_array_add(stack->chunks, chunk);
    }
    float *row = sheaf_row_stack_at(stack, ++stack->count);
    stack->touched = MAX(stack->touched, stack->count);
    return memset(row, 0, bytes_of(stack, 1));
}

void sheaf_row_stack_trim(sheaf_row_stack *stack) {
    if (bytes_of(stack, stack->touched - stack->count) <
        bytes_of(stack, stack->count / 8) + SHEAF_HUGE_PAGE)
        return;
    guint last = stack->count >> stack->chunk_shift;
    size_t used = bytes_of(stack, stack->count - (last << stack->chunk_shift));
    size_t kept = (used / SHEAF_HUGE_PAGE + 1) * SHEAF_HUGE_PAGE;
    keep_chunks(stack, last + 1);
    if (kept < chunk_bytes(stack))
        madvise((char *)stack->chunks->pdata[last] + kept, chunk_bytes(stack) - kept,
                MADV_DONTNEED);
    stack->touched = stack->count;
}
