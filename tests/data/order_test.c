#include "data/order.h"

#include "tests/support/test.h"

static int64_t *epoch_order(const sheaf_schedule *schedule, int64_t epoch, int workers) {
    int64_t *order = keep(g_malloc((size_t)schedule->rows * sizeof *order), g_free);
    int64_t filled = 0;
    for (int64_t i = 1; i <= schedule->steps_per_epoch; i++) {
        sheaf_span batch =
            sheaf_schedule_batch(schedule, (epoch - 1) * schedule->steps_per_epoch + i);
        for (int w = 0; w < workers; w++) {
            sheaf_span slice = sheaf_span_slice(batch, w, workers);
            assert_true(filled + slice.count <= schedule->rows);
            sheaf_schedule_rows(schedule, slice, order + filled);
            filled += slice.count;
        }
    }
    assert_int_equal(filled, schedule->rows);
    return order;
}

static void assert_permutation(const int64_t *order, int64_t rows) {
    g_autofree bool *seen = g_new0(bool, (size_t)rows);
    for (int64_t i = 0; i < rows; i++) {
        assert_true(order[i] >= 0 && order[i] < rows && !seen[order[i]]);
        seen[order[i]] = true;
    }
}

TEST(an_epoch_uses_each_row_once_whatever_the_workers) {
    for (int round = 0; round < 200; round++) {
        sheaf_train_options options = {1 + random_below(40), 2, 0, random_below(2), random_bits()};
        sheaf_schedule schedule = sheaf_schedule_of(options, 1 + random_below(round + 1));
        int64_t *order = epoch_order(&schedule, 2, 1);
        assert_permutation(order, schedule.rows);
        assert_memory_equal(order, epoch_order(&schedule, 2, 2 + random_below(9)),
                            (size_t)schedule.rows * sizeof *order);
    }
}

TEST(a_shuffle_of_several_windows_uses_each_row_once) {
    sheaf_schedule schedule =
        sheaf_schedule_of((sheaf_train_options){4096, 1, 0, true, 1}, 4500123);
    assert_permutation(epoch_order(&schedule, 1, 1), schedule.rows);
}

TEST(a_shuffle_mixes_a_sorted_file_and_differs_by_epoch) {
    enum { ROWS = 10000, BATCH = 500 };
    sheaf_schedule schedule = sheaf_schedule_of((sheaf_train_options){BATCH, 2, 0, true, 1}, ROWS);
    int64_t *order = epoch_order(&schedule, 1, 1);
    for (int first = 0; first < ROWS; first += BATCH) {
        double early = 0;
        for (int i = first; i < first + BATCH; i++) early += order[i] < ROWS / 2;
        assert_close(early / BATCH, 0.5, 0.1);
    }
    assert_memory_not_equal(order, epoch_order(&schedule, 2, 1), BATCH * sizeof *order);
}

/* A run that is resumed goes on in the order that it began with. */
TEST(the_order_is_that_of_earlier_releases) {
    static const struct {
        int64_t rows;
        uint64_t checksum;
    } released[] = {{3, 0x3eU}, {1000, 0x27d9c0b8627cfeeeU}, {8390108, 0xf9cdd73566fb7d7aU}};
    sheaf_train_options options = {.batch = 100, .epochs = 2, .seed = 5, .shuffle = true};
    for (size_t k = 0; k < G_N_ELEMENTS(released); k++) {
        sheaf_schedule schedule = sheaf_schedule_of(options, released[k].rows);
        sheaf_span span = {.epoch = 2, .first = 1, .count = released[k].rows - 1};
        g_autofree int64_t *order = g_malloc((size_t)span.count * sizeof *order);
        sheaf_schedule_rows(&schedule, span, order);
        uint64_t checksum = 0;
        for (int64_t i = 0; i < span.count; i++) checksum = checksum * 31 + (uint64_t)order[i];
        assert_int_equal(checksum, released[k].checksum);
    }
}

TEST_MAIN(CASE(the_order_is_that_of_earlier_releases),
          CASE(an_epoch_uses_each_row_once_whatever_the_workers),
          CASE(a_shuffle_of_several_windows_uses_each_row_once),
          CASE(a_shuffle_mixes_a_sorted_file_and_differs_by_epoch))
