/* Threads that share one kernel's work. A NULL pool stands for the calling thread alone. */
#pragma once

#include "base/buffer.h"

typedef struct sheaf_pool sheaf_pool;

/* `threads` counts the caller; for one or fewer it gives NULL. */
sheaf_pool *sheaf_pool_new(int threads);
void sheaf_pool_free(sheaf_pool *pool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_pool, sheaf_pool_free)

int sheaf_pool_threads(const sheaf_pool *pool);

/* The fewest items worth handing to another thread, for work that only moves `floats` for each
 * item. Fewer are done sooner on the calling thread, whose cache has them. */
static inline size_t sheaf_pool_grain(size_t floats) {
    return (48 << 10) / (floats + 1);
}

/* Works on items [from, to), with scratch memory that no other thread has. */
typedef void (*sheaf_range_work)(const void *data, size_t from, size_t to, sheaf_buffer *scratch);

/* Cuts `count` items into even ranges of `grain` or more, and returns when all are done. The
 * caller works too, with `scratch`. */
void sheaf_pool_share(sheaf_pool *pool, size_t count, size_t grain, sheaf_range_work work,
                      const void *data, sheaf_buffer *scratch);
