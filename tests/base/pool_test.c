#include "base/pool.h"

#include <stdatomic.h>

#include "tests/support/test.h"

enum { OUTER = 23, INNER = 101 };

typedef struct {
    sheaf_pool *pool;
    atomic_int *visits;
    int levels; /* of sharing that are yet to come */
} counting;

/* Its scratch memory must survive the work that it shares. */
static void count(const void *data, size_t from, size_t to, sheaf_buffer *scratch) {
    const counting *c = data;
    for (size_t i = from; i < to; i++) {
        if (!c->levels) {
            c->visits[i]++;
            continue;
        }
        size_t *mark = sheaf_buffer_reserve(scratch, sizeof *mark);
        *mark = i;
        sheaf_buffer own = {0};
        counting inner = {c->pool, c->visits + (c->levels == 2 ? i * INNER : i), c->levels - 1};
        sheaf_pool_share(c->pool, c->levels == 2 ? INNER : 1, 1 + i % 40, count, &inner, &own);
        sheaf_buffer_clear(&own);
        g_assert(*mark == i);
    }
}

TEST(each_item_is_done_once_however_work_is_nested) {
    enum { ROUNDS = 100 };
    for (int threads = 1; threads <= 6; threads++) {
        g_autoptr(sheaf_pool) pool = sheaf_pool_new(threads);
        atomic_int visits[OUTER * INNER] = {0};
        sheaf_buffer scratch = {0};
        for (int round = 0; round < ROUNDS; round++) {
            counting c = {pool, visits, 2};
            if (round % 2)
                sheaf_pool_deal(pool, OUTER, count, &c, &scratch);
            else
                sheaf_pool_share(pool, OUTER, 3, count, &c, &scratch);
            if (round % 25 == 0) g_usleep(2000); /* the helpers fall asleep */
        }
        sheaf_buffer_clear(&scratch);
        for (int i = 0; i < OUTER * INNER; i++) assert_int_equal(visits[i], ROUNDS);
    }
}

/* Ends only once all the threads are in it at the same time. */
static void meet(const void *data, size_t from G_GNUC_UNUSED, size_t to G_GNUC_UNUSED,
                 sheaf_buffer *scratch G_GNUC_UNUSED) {
    const counting *c = data;
    *c->visits |= 1 << sheaf_pool_thread();
    for (int naps = 0; *c->visits != 15 && naps < 20000; naps++) g_usleep(1000);
}

static void share_meeting(const void *data, size_t from, size_t to G_GNUC_UNUSED,
                          sheaf_buffer *scratch) {
    if (from == 1) sheaf_pool_share(((const counting *)data)->pool, 4, 1, meet, data, scratch);
}

TEST(idle_threads_help_with_work_within_work) {
    g_autoptr(sheaf_pool) pool = sheaf_pool_new(4);
    atomic_int present = 0;
    g_usleep(5000);
    sheaf_pool_deal(pool, 2, share_meeting, &(counting){pool, &present, 0}, &(sheaf_buffer){0});
    assert_int_equal(present, 15);
}

TEST_MAIN(CASE(each_item_is_done_once_however_work_is_nested),
          CASE(idle_threads_help_with_work_within_work))
