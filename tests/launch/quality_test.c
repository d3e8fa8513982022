/* Real data, on workers and servers. Each bar is just below what PyTorch reaches. */
#include "tests/support/program.h"

static double score_of(const char *name, const char *metric) {
    sheaf_ok("train '%s/job.yaml' --workers 2 --servers 2 --out run",
             data_path(text("data/%s", name)));
    return summary("run", text("valid.%s", metric));
}

TEST(deepfm_learns_criteo_clicks) {
    double auc = score_of("criteo", "auc");
    assert_true(auc >= 0.755);
    json_t *again = parse_json(sheaf_ok("eval run '%s'", data_path("data/criteo/valid.tsv")));
    assert_close(number(again, "auc"), auc, 1e-6);
    assert_int_equal(number(again, "rows"), 9182);
}

TEST(wide_and_deep_learns_census_incomes) {
    skip_if_sanitized();
    assert_true(score_of("adult", "auc") >= 0.908);
    assert_int_equal(summary("run", "valid.rows"), 16281);
}

TEST(matrix_factorisation_learns_movielens_ratings) {
    skip_if_sanitized();
    assert_true(score_of("movielens", "rmse") <= 0.880);
}

/* Popularity alone reaches 0.093. */
TEST(two_towers_learn_the_next_movie) {
    skip_if_sanitized();
    const char *folder = data_path("data/movielens");
    command_ok("python3 '%s/events.py' '%s/ratings.csv' .", folder, folder);
    sheaf_ok("train '%s/retrieval.yaml' --workers 2 --servers 2 --set data.train=%s/train.csv",
             folder, keep(g_get_current_dir(), g_free));
    assert_true(number(parse_json(sheaf_ok("eval run valid.csv --top 50")), "recall@50") >= 0.14);
}

TEST(the_inexact_modes_learn_criteo_clicks_as_well) {
    static const struct {
        const char *setting;
        double gap;
    } modes[] = {{"cluster.consistency=sync", 0},      {"cluster.compression=bf16", 0.002},
                 {"cluster.consistency=async", 0.005}, {"cluster.consistency=bounded", 0.005},
                 {"cluster.cache_rows=12000", 0.005},  {"tables.precision=bf16", 0.001}};
    skip_if_sanitized();
    for (size_t i = 0; i < G_N_ELEMENTS(modes); i++) {
        sheaf_ok("train '%s' --workers 4 --servers 2 --set %s --out run%zu",
                 data_path("data/criteo/job.yaml"), modes[i].setting, i);
        assert_close(summary(text("run%zu", i), "valid.auc"), summary("run0", "valid.auc"),
                     modes[i].gap);
    }
    assert_true(summary("run1", "rpc.bytes") <= 0.6 * summary("run0", "rpc.bytes"));
}

TEST_MAIN(CASE(the_inexact_modes_learn_criteo_clicks_as_well), CASE(deepfm_learns_criteo_clicks),
          CASE(two_towers_learn_the_next_movie), CASE(wide_and_deep_learns_census_incomes),
          CASE(matrix_factorisation_learns_movielens_ratings))
