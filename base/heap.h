/* A binary min-heap over storage that the caller owns and sizes. */
#pragma once

#include <stdint.h>

typedef struct {
    int64_t *items;
    int count;
} sheaf_heap;

static inline void sheaf_heap_push(sheaf_heap *heap, int64_t item) {
    int at = heap->count++;
    for (; at > 0 && heap->items[(at - 1) / 2] > item; at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = item;
}

static inline int64_t sheaf_heap_pop(sheaf_heap *heap) {
    int64_t least = heap->items[0];
    int64_t last = heap->items[--heap->count];
    int at = 0;
    for (int child = 1; child < heap->count; child = 2 * at + 1) {
        if (child + 1 < heap->count && heap->items[child + 1] < heap->items[child]) child++;
        if (heap->items[child] >= last) break;
        heap->items[at] = heap->items[child];
        at = child;
    }
    heap->items[at] = last;
    return least;
}
