#include "base/pool.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

/* A helper stays awake between the kernels of a step, since waking it costs as much as a small one.
 * It yields meanwhile, so a server on the same core is not held up. */
enum { AWAKE_US = 300 };

struct sheaf_pool {
    GPtrArray *helpers;
    sheaf_range_work work;
    const void *data;
    size_t count;
    int ranges;
    atomic_int unclaimed, unfinished; /* ranges */
    atomic_int asleep;
    atomic_bool closing;
    GMutex lock;
    GCond wake;
};

/* Any thread takes any range, so a helper that gets no core delays nothing. */
static bool work_once(sheaf_pool *pool, sheaf_buffer *scratch) {
    int left = atomic_load(&pool->unclaimed);
    while (left > 0 && !atomic_compare_exchange_weak(&pool->unclaimed, &left, left - 1)) continue;
    if (left <= 0) return false;
    size_t ranges = (size_t)pool->ranges;
    size_t range = ranges - (size_t)left;
    pool->work(pool->data, pool->count * range / ranges, pool->count * (range + 1) / ranges,
               scratch);
    atomic_fetch_sub(&pool->unfinished, 1);
    return true;
}

static void sleep_until_needed(sheaf_pool *pool) {
    g_mutex_lock(&pool->lock);
    pool->asleep++;
    while (!pool->unclaimed && !pool->closing) g_cond_wait(&pool->wake, &pool->lock);
    pool->asleep--;
    g_mutex_unlock(&pool->lock);
}

static gpointer help(gpointer data) {
    sheaf_pool *pool = data;
    sheaf_buffer scratch = {0};
    for (gint64 busy = 0; !pool->closing;) {
        if (work_once(pool, &scratch)) {
            busy = g_get_monotonic_time();
        } else if (g_get_monotonic_time() - busy < AWAKE_US) {
            sched_yield();
        } else {
            sleep_until_needed(pool);
            busy = g_get_monotonic_time();
        }
    }
    sheaf_buffer_clear(&scratch);
    return NULL;
}

static void wake_all(sheaf_pool *pool) {
    g_mutex_lock(&pool->lock);
    g_cond_broadcast(&pool->wake);
    g_mutex_unlock(&pool->lock);
}

sheaf_pool *sheaf_pool_new(int threads) {
    if (threads <= 1) return NULL;
    sheaf_pool *pool = g_new0(sheaf_pool, 1);
    g_mutex_init(&pool->lock);
    g_cond_init(&pool->wake);
    pool->helpers = g_ptr_array_new_with_free_func((GDestroyNotify)(void (*)(void))g_thread_join);
    for (int i = 1; i < threads; i++)
        g_ptr_array_add(pool->helpers, g_thread_new("kernel", help, pool));
    return pool;
}

void sheaf_pool_free(sheaf_pool *pool) {
    if (!pool) return;
    pool->closing = true;
    wake_all(pool);
    g_ptr_array_unref(pool->helpers);
    g_mutex_clear(&pool->lock);
    g_cond_clear(&pool->wake);
    g_free(pool);
}

int sheaf_pool_threads(const sheaf_pool *pool) {
    return pool ? (int)pool->helpers->len + 1 : 1;
}

void sheaf_pool_share(sheaf_pool *pool, size_t count, size_t grain, sheaf_range_work work,
                      const void *data, sheaf_buffer *scratch) {
    int ranges = (int)MIN((size_t)sheaf_pool_threads(pool), count / MAX(grain, 1));
    if (ranges <= 1) {
        work(data, 0, count, scratch);
        return;
    }
    pool->work = work;
    pool->data = data;
    pool->count = count;
    pool->unfinished = pool->ranges = ranges;
    pool->unclaimed = ranges;
    if (pool->asleep) wake_all(pool);
    while (work_once(pool, scratch)) continue;
    while (pool->unfinished) sched_yield();
}
