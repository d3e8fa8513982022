/* Threads that share a process's computing. A NULL pool stands for the calling thread alone.
 *
 * One thread gives a pool its work. A piece of that work may itself be shared, and threads that
 * have nothing else to do then help with it. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

typedef struct sheaf_pool sheaf_pool;

/* `threads` counts the caller; for one or fewer it gives NULL. */
sheaf_pool *sheaf_pool_new(int threads);
void sheaf_pool_free(sheaf_pool *pool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_pool, sheaf_pool_free)

int sheaf_pool_threads(const sheaf_pool *pool);
/* The calling thread's number in its pool: from 1 for a helper, and else 0. */
int sheaf_pool_thread(void);

/* The fewest items worth handing to another thread, for work that only moves `floats` for each
 * item. Fewer are done sooner on the calling thread, whose cache has them. */
static inline size_t sheaf_pool_grain(size_t floats) {
    return (12 << 10) / (floats + 1);
}

/* Works on items [from, to), with scratch memory that no other thread has. */
typedef void (*sheaf_range_work)(const void *data, size_t from, size_t to, sheaf_buffer *scratch);

/* Cuts `count` items into an even range for each thread, of `grain` or more, and returns when all
 * are done. The caller works too, with `scratch`, which may be NULL for work that needs none. */
void sheaf_pool_share(sheaf_pool *pool, size_t count, size_t grain, sheaf_range_work work,
                      const void *data, sheaf_buffer *scratch);

/* As sheaf_pool_share, but each item is a range of its own. They are dealt out like cards, so a
 * thread gets the same ones every time, and takes from others only when it has done those. */
void sheaf_pool_deal(sheaf_pool *pool, size_t count, sheaf_range_work work, const void *data,
                     sheaf_buffer *scratch);

/* As memcpy. */
void sheaf_pool_copy(sheaf_pool *pool, void *to, const void *from, size_t bytes);

/* Called on a thread that has, from `since` until now, helped another or waited for its helpers. */
typedef void (*sheaf_pool_watcher)(void *data, bool has_helped, double since);
/* Call it before any work is shared. */
void sheaf_pool_watch(sheaf_pool *pool, sheaf_pool_watcher watcher, void *data);
