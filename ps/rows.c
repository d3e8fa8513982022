#include "ps/rows.h"

#include <string.h>
#include <sys/mman.h>

#include "base/pages.h"

/* A chunk has at least CHUNK_BYTES, or in a stack that spills, such a part of the limit. */
enum { CHUNK_BYTES = 32 << 20, CHUNKS_IN_LIMIT = 128 };

static size_t bytes_of(const sheaf_row_stack *stack, size_t rows) {
    return rows * stack->row_bytes;
}

static size_t chunk_bytes(const sheaf_row_stack *stack) {
    return bytes_of(stack, (size_t)1 << stack->chunk_shift);
}

sheaf_row_stack sheaf_row_stack_of(size_t row_bytes, sheaf_spill *spill) {
    size_t least = spill ? MIN(spill->limit / CHUNKS_IN_LIMIT, CHUNK_BYTES) : CHUNK_BYTES;
    sheaf_row_stack stack = {.row_bytes = row_bytes,
                             .chunk_shift = (int)g_bit_storage(least / row_bytes),
                             .chunks = g_ptr_array_new()};
    if (!spill) return stack;
    stack.spill = sheaf_spill_ref(spill);
    stack.file = sheaf_spill_file_new(spill, chunk_bytes(&stack));
    return stack;
}

/* Gives the memory for the chunk after the hot ones. */
static void *add_hot_chunk(sheaf_row_stack *stack, const char *name, GError **error) {
    void *chunk = sheaf_pages_new(chunk_bytes(stack), name, error);
    if (chunk) stack->hot_chunks++;
    if (chunk && stack->spill) stack->spill->hot_bytes += chunk_bytes(stack);
    return chunk;
}

static void free_last_hot_chunk(sheaf_row_stack *stack) {
    sheaf_pages_free(stack->chunks->pdata[--stack->hot_chunks], chunk_bytes(stack));
    if (stack->spill) stack->spill->hot_bytes -= chunk_bytes(stack);
}

static void keep_chunks(sheaf_row_stack *stack, guint count) {
    if (count >= stack->chunks->len) return;
    while (stack->hot_chunks > count) free_last_hot_chunk(stack);
    if (stack->spill) stack->spill->row_bytes -= (stack->chunks->len - count) * chunk_bytes(stack);
    g_ptr_array_set_size(stack->chunks, (int)count);
}

void sheaf_row_stack_clear(sheaf_row_stack *stack) {
    keep_chunks(stack, 0);
    g_ptr_array_unref(stack->chunks);
    sheaf_spill_file_free(stack->file);
    sheaf_spill_unref(stack->spill);
}

static bool has_room(const sheaf_row_stack *stack) {
    const sheaf_spill *spill = stack->spill;
    return !spill || spill->hot_bytes + chunk_bytes(stack) <= sheaf_spill_room(spill);
}

static bool add_chunk(sheaf_row_stack *stack, const char *name, GError **error) {
    void *chunk = stack->hot_chunks == stack->chunks->len && has_room(stack)
                      ? add_hot_chunk(stack, name, error)
                      : sheaf_spill_file_chunk(stack->file, stack->chunks->len, error);
    if (!chunk) return false;
    g_ptr_array_add(stack->chunks, chunk);
    if (stack->spill) stack->spill->row_bytes += chunk_bytes(stack);
    return true;
}

void *sheaf_row_stack_push(sheaf_row_stack *stack, const char *name, GError **error) {
    if (stack->count >> stack->chunk_shift == stack->chunks->len && !add_chunk(stack, name, error))
        return NULL;
    void *row = sheaf_row_stack_at(stack, ++stack->count);
    stack->touched = MAX(stack->touched, stack->count);
    return row;
}

void sheaf_row_stack_trim(sheaf_row_stack *stack) {
    if (bytes_of(stack, stack->touched - stack->count) <
        bytes_of(stack, stack->count / 8) + SHEAF_HUGE_PAGE)
        return;
    guint last = stack->count >> stack->chunk_shift;
    size_t used = bytes_of(stack, stack->count - (last << stack->chunk_shift));
    size_t kept = (used / SHEAF_HUGE_PAGE + 1) * SHEAF_HUGE_PAGE;
    keep_chunks(stack, last + 1);
    if (kept < chunk_bytes(stack) && last < stack->hot_chunks)
        madvise((char *)stack->chunks->pdata[last] + kept, chunk_bytes(stack) - kept,
                MADV_DONTNEED);
    stack->touched = stack->count;
}

static bool cool_chunk(sheaf_row_stack *stack, GError **error) {
    guint last = stack->hot_chunks - 1;
    void *cold = sheaf_spill_file_chunk(stack->file, last, error);
    if (!cold) return false;
    memcpy(cold, stack->chunks->pdata[last], chunk_bytes(stack));
    free_last_hot_chunk(stack);
    stack->chunks->pdata[last] = cold;
    return true;
}

static bool warm_chunk(sheaf_row_stack *stack, const char *name, GError **error) {
    void **place = &stack->chunks->pdata[stack->hot_chunks];
    sheaf_spill_fetch(*place, chunk_bytes(stack));
    void *hot = add_hot_chunk(stack, name, error);
    if (hot) *place = memcpy(hot, *place, chunk_bytes(stack));
    return hot != NULL;
}

/* A stack may exceed its share by a chunk, so that none goes back and forth. */
bool sheaf_row_stack_balance(sheaf_row_stack *stack, const char *name, GError **error) {
    const sheaf_spill *spill = stack->spill;
    if (!stack->chunks->len) return true;
    double share = stack->chunks->len * (double)sheaf_spill_room(spill) / (double)spill->row_bytes;
    bool is_over = spill->hot_bytes > sheaf_spill_room(spill);
    if (stack->hot_chunks > share + !is_over) return cool_chunk(stack, error);
    bool is_under = stack->hot_chunks < MIN(share, stack->chunks->len);
    return !is_under || !has_room(stack) || warm_chunk(stack, name, error);
}
