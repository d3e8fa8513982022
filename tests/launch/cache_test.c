/* The embedding cache. */
#include "tests/support/program.h"

#define JOB "train job.yaml --set data.valid_fraction=0.2 --set train.epochs=2 "

TEST(one_worker_gets_the_uncached_bits_however_small_its_cache) {
    static const char *const optimizers[] = {"adagrad", "adam", "ftrl", "rowwise_adagrad",
                                             "sgd, momentum: 0.5"};
    write_click_job(1000);
    for (size_t i = 0; i < G_N_ELEMENTS(optimizers); i++) {
        char *job = text(JOB "--servers %zu --set 'optimizer={lr: 0.03, type: %s}' --set "
                             "cluster.micro_batches=%zu --set train.steps=27",
                         1 + i % 3, optimizers[i], 1 + i % 2);
        sheaf_ok("%s --out plain%zu", job, i);
        sheaf_ok("%s --out small%zu --set cluster.cache_rows=160", job, i);
        assert_same_run(text("small%zu", i), text("plain%zu", i));
        assert_int_equal(summary(text("small%zu", i), "servers.0.rows"),
                         summary(text("plain%zu", i), "servers.0.rows"));
    }
    sheaf_ok(JOB "--servers 1 --set cluster.cache_rows=100000 --out large");
    double rows = summary("large", "servers.0.rows");
    assert_int_equal(summary("large", "cache.rows_fetched"), rows);
    assert_true(summary("small0", "cache.rows_fetched") > 1.5 * rows);
    assert_true(summary("small0", "cache.hit_rate") > 0.1);
    assert_true(summary("large", "cache.hit_rate") > summary("small0", "cache.hit_rate"));
}

TEST(a_cache_too_small_for_a_batch_is_refused) {
    write_click_job(200);
    assert_exit(sheaf(JOB "--servers 1 --set cluster.cache_rows=30"), 2,
                "cluster.cache_rows is 30, too small for one batch");
}

/* Plain SGD is linear in the gradient, so merging at every step is synchronous training. */
TEST(workers_changes_to_one_row_add_up) {
    const char *job = JOB "--workers 3 --servers 2 --set 'optimizer={type: sgd, lr: 0.2}'";
    write_click_job(1000);
    sheaf_ok("%s --out plain", job);
    sheaf_ok("%s --out merged --set cluster.cache_rows=500 --set cluster.cache_staleness=1", job);
    sheaf_ok("%s --out stale --set cluster.cache_rows=500", job);
    series plain = predictions_in(sheaf_ok("predict plain clicks.csv"));
    assert_true(largest_gap(predictions_in(sheaf_ok("predict merged clicks.csv")), plain) < 1e-5);
    double gap = largest_gap(predictions_in(sheaf_ok("predict stale clicks.csv")), plain);
    assert_true(gap > 1e-5 && gap < 0.05);
    assert_close(summary("merged", "cache.hit_rate"), 0, 0);
    assert_true(summary("stale", "cache.hit_rate") > 0.2);
}

TEST_MAIN(CASE(one_worker_gets_the_uncached_bits_however_small_its_cache),
          CASE(a_cache_too_small_for_a_batch_is_refused), CASE(workers_changes_to_one_row_add_up))
