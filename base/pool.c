#include "base/pool.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"

/* A helper stays awake between the kernels of a step, since waking it costs as much as a small one.
 * It yields meanwhile, so a server on the same core is not held up. */
#define AWAKE_SECONDS 300e-6
/* Work that takes longer than this may be waiting for a disk, so its owner naps. */
#define PATIENT_SECONDS 0.02
#define NAP_SECONDS 100e-6
enum { CACHE_LINE = 64, LOOKS_BEFORE_A_YIELD = 64 };

/* A counter that shares its cache line with no other. */
typedef struct {
    _Alignas(CACHE_LINE) atomic_int value;
} counter;

/* Work that one thread has shared. Range r is dealt to thread r modulo the number of threads. */
typedef struct {
    counter unclaimed, unfinished; /* ranges */
    counter *taken;                /* by thread: how many of its ranges are */
    sheaf_range_work work;
    const void *data;
    size_t count;
    int ranges;
} offer;

typedef struct {
    sheaf_pool *pool;
    int number;
    GThread *thread;
} helper;

struct sheaf_pool {
    counter unclaimed; /* in all offers */
    int threads;
    offer *offers; /* the outer one, then one for each thread's share of that */
    helper *helpers;
    sheaf_pool_watcher watcher;
    void *watcher_data;
    atomic_int asleep;
    atomic_bool closing;
    GMutex lock;
    GCond wake;
};

static _Thread_local int own_number;
static _Thread_local int depth; /* the ranges that this thread is in the middle of */

static void tell_watcher(const sheaf_pool *pool, bool has_helped, double since) {
    if (pool->watcher) pool->watcher(pool->watcher_data, has_helped, since);
}

/* A claim ensures that some range is left, and that the offer stays as it is. */
static bool claim(sheaf_pool *pool, offer *o) {
    int left = o->unclaimed.value;
    while (left > 0 && !atomic_compare_exchange_weak(&o->unclaimed.value, &left, left - 1))
        continue;
    if (left > 0) pool->unclaimed.value--;
    return left > 0;
}

/* Any thread takes any range, so a helper that gets no core delays nothing. */
static void run_claimed(const sheaf_pool *pool, offer *o, sheaf_buffer *scratch) {
    size_t ranges = (size_t)o->ranges;
    size_t range = ranges;
    for (int thread = own_number; range >= ranges; thread = (thread + 1) % pool->threads)
        if (thread < o->ranges)
            range = (size_t)thread + (size_t)o->taken[thread].value++ * (size_t)pool->threads;
    depth++;
    o->work(o->data, o->count * range / ranges, o->count * (range + 1) / ranges, scratch);
    depth--;
}

static offer *claim_any(sheaf_pool *pool) {
    for (int i = 0; i <= pool->threads && pool->unclaimed.value > 0; i++)
        if (claim(pool, &pool->offers[i])) return &pool->offers[i];
    return NULL;
}

static void help_with(sheaf_pool *pool, offer *o, sheaf_buffer *scratch) {
    double since = pool->watcher ? sheaf_now() : 0;
    run_claimed(pool, o, scratch);
    tell_watcher(pool, true, since);
    o->unfinished.value--;
}

static void pause_briefly(unsigned looks) {
    if (looks % LOOKS_BEFORE_A_YIELD == 0) sched_yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

static void sleep_until_needed(sheaf_pool *pool) {
    g_mutex_lock(&pool->lock);
    pool->asleep++;
    while (pool->unclaimed.value <= 0 && !pool->closing) g_cond_wait(&pool->wake, &pool->lock);
    pool->asleep--;
    g_mutex_unlock(&pool->lock);
}

static void await_work(sheaf_pool *pool) {
    double since = sheaf_now();
    for (unsigned looks = 1; pool->unclaimed.value <= 0 && !pool->closing; looks++) {
        pause_briefly(looks);
        if (looks % LOOKS_BEFORE_A_YIELD == 0 && sheaf_now() - since > AWAKE_SECONDS)
            sleep_until_needed(pool);
    }
}

static gpointer help(gpointer data) {
    const helper *self = data;
    sheaf_pool *pool = self->pool;
    sheaf_buffer scratch = {0};
    own_number = self->number;
    while (!pool->closing) {
        offer *o = claim_any(pool);
        if (o)
            help_with(pool, o, &scratch);
        else
            await_work(pool);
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
    sheaf_pool *pool = g_aligned_alloc0(1, sizeof *pool, CACHE_LINE);
    g_mutex_init(&pool->lock);
    g_cond_init(&pool->wake);
    pool->threads = threads;
    pool->offers = g_aligned_alloc0((size_t)threads + 1, sizeof(offer), CACHE_LINE);
    for (int i = 0; i <= threads; i++)
        pool->offers[i].taken = g_aligned_alloc0((size_t)threads, sizeof(counter), CACHE_LINE);
    pool->helpers = g_new(helper, (size_t)threads);
    for (int i = 1; i < threads; i++) {
        pool->helpers[i] = (helper){.pool = pool, .number = i};
        pool->helpers[i].thread = g_thread_new("kernel", help, &pool->helpers[i]);
    }
    return pool;
}

void sheaf_pool_free(sheaf_pool *pool) {
    if (!pool) return;
    pool->closing = true;
    wake_all(pool);
    for (int i = 1; i < pool->threads; i++) g_thread_join(pool->helpers[i].thread);
    for (int i = 0; i <= pool->threads; i++) g_aligned_free(pool->offers[i].taken);
    g_aligned_free(pool->offers);
    g_free(pool->helpers);
    g_mutex_clear(&pool->lock);
    g_cond_clear(&pool->wake);
    g_aligned_free(pool);
}

int sheaf_pool_threads(const sheaf_pool *pool) {
    return pool ? pool->threads : 1;
}

int sheaf_pool_thread(void) {
    return own_number;
}

void sheaf_pool_watch(sheaf_pool *pool, sheaf_pool_watcher watcher, void *data) {
    if (!pool) return;
    pool->watcher = watcher;
    pool->watcher_data = data;
}

/* Only the owner of the outer offer helps meanwhile. Any other is in the middle of a kernel, whose
 * scratch memory is in use. */
static void await_helpers(sheaf_pool *pool, const offer *o, sheaf_buffer *scratch) {
    while (o->unfinished.value) {
        double since = sheaf_now();
        offer *other = NULL;
        for (unsigned looks = 1;
             o->unfinished.value && (depth || !scratch || !(other = claim_any(pool))); looks++) {
            pause_briefly(looks);
            if (looks % LOOKS_BEFORE_A_YIELD == 0 && sheaf_now() - since > PATIENT_SECONDS)
                sheaf_sleep(NAP_SECONDS);
        }
        tell_watcher(pool, false, since);
        if (other) help_with(pool, other, scratch);
    }
}

static void run_shared(sheaf_pool *pool, size_t count, int ranges, sheaf_range_work work,
                       const void *data, sheaf_buffer *scratch) {
    offer *o = &pool->offers[depth ? 1 + own_number : 0];
    o->work = work;
    o->data = data;
    o->count = count;
    o->ranges = ranges;
    for (int i = 0; i < MIN(ranges, pool->threads); i++)
        atomic_store_explicit(&o->taken[i].value, 0, memory_order_relaxed);
    atomic_store_explicit(&o->unfinished.value, ranges, memory_order_relaxed);
    o->unclaimed.value = ranges;
    pool->unclaimed.value += ranges;
    if (pool->asleep) wake_all(pool);
    while (claim(pool, o)) {
        run_claimed(pool, o, scratch);
        o->unfinished.value--;
    }
    await_helpers(pool, o, scratch);
}

/* A thread has one offer besides the outer one, so work can be shared within work only once. */
static bool can_share(const sheaf_pool *pool) {
    return pool && depth < 2;
}

void sheaf_pool_share(sheaf_pool *pool, size_t count, size_t grain, sheaf_range_work work,
                      const void *data, sheaf_buffer *scratch) {
    int ranges = can_share(pool) ? (int)MIN((size_t)pool->threads, count / MAX(grain, 1)) : 1;
    if (ranges > 1)
        run_shared(pool, count, ranges, work, data, scratch);
    else
        work(data, 0, count, scratch);
}

void sheaf_pool_deal(sheaf_pool *pool, size_t count, sheaf_range_work work, const void *data,
                     sheaf_buffer *scratch) {
    if (can_share(pool) && count > 1)
        run_shared(pool, count, (int)count, work, data, scratch);
    else
        for (size_t i = 0; i < count; i++) work(data, i, i + 1, scratch);
}

typedef struct {
    char *to;
    const char *from;
} copying;

static void copy_range(const void *data, size_t from, size_t to,
                       sheaf_buffer *scratch G_GNUC_UNUSED) {
    const copying *c = data;
    memcpy(c->to + from, c->from + from, to - from);
}

void sheaf_pool_copy(sheaf_pool *pool, void *to, const void *from, size_t bytes) {
    sheaf_pool_share(pool, bytes, sheaf_pool_grain(0) * sizeof(float), copy_range,
                     &(copying){.to = to, .from = from}, NULL);
}
