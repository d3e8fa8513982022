/* Splitting never changes the answer: real processes, for every built-in model. */
#include "tests/support/program.h"

static const char *const models[] = {"lr", "fm", "wide_deep", "deepfm", "dcn_v2", "dlrm"};

static const char *train(const char *flags) {
    static int runs;
    const char *run = text("run%d", runs++);
    sheaf_ok("train job.yaml --out %s %s", run, flags);
    return run;
}

static double median_of_three(const double *x) {
    return MAX(MIN(x[0], x[1]), MIN(MAX(x[0], x[1]), x[2]));
}

/* Rounding can flip a ReLU now and then, so the median of three seeds is judged. */
static void assert_losses_agree(const char *flags) {
    double gaps[2][3];
    for (int seed = 0; seed < 3; seed++) {
        char *common = text("%s --set train.seed=%d", flags, seed + 1);
        series alone = losses_of(train(common));
        assert_int_equal(alone.count, 50);
        gaps[0][seed] =
            largest_gap(alone, losses_of(train(text("%s --workers 2 --servers 2", common))));
        gaps[1][seed] =
            largest_gap(alone, losses_of(train(text("%s --workers 3 --servers 5", common))));
    }
    for (int i = 0; i < 2; i++)
        expect(median_of_three(gaps[i]) < 1e-4, "%s: gap %g", flags, median_of_three(gaps[i]));
}

TEST(losses_agree_across_layouts_when_shuffled) {
    write_click_job(1202); /* an epoch's last step has two rows */
    for (size_t m = 0; m < G_N_ELEMENTS(models); m++)
        if (is_sampled(m))
            assert_losses_agree(text(
                "--set model.type=%s --set model.dropout=0.2 --set train.epochs=2", models[m]));
}

TEST(losses_agree_across_layouts_in_file_order) {
    write_click_job(2500);
    for (size_t m = 0; m < G_N_ELEMENTS(models); m++)
        if (is_sampled(m + 1))
            assert_losses_agree(text("--set model.type=%s --set train.shuffle=false", models[m]));
}

static char *predictions(const char *common, const char *flags) {
    return sheaf_ok("predict %s clicks.csv --raw", train(text("%s %s", common, flags)));
}

TEST(servers_segments_fusion_threads_and_reruns_change_no_bit) {
    static const char *const variations[] = {
        "--servers 1", "--servers 3 --set cluster.segments=[1,4]",
        "--servers 2 --set cluster.fusion=none --set cluster.transport=tcp",
        "--servers 2 --in-process --set runtime.threads=3"};
    write_click_job(700);
    for (size_t m = 0; m < G_N_ELEMENTS(models); m++) {
        if (!is_sampled(m + 2)) continue;
        char *common = text("--workers 2 --set model.type=%s --set model.batch_norm=%s", models[m],
                            m % 2 ? "true" : "false");
        char *expected = predictions(common, variations[0]);
        for (size_t v = 0; v < G_N_ELEMENTS(variations); v++)
            expect(g_str_equal(predictions(common, variations[v]), expected), "%s %s differs",
                   common, variations[v]);
    }
}

TEST(every_optimizer_gives_one_process_bits_on_servers) {
    static const char *const optimizers[] = {
        "{type: sgd, lr: 0.1, momentum: 0.9}", "{type: adam}", "{type: adamw, clip_value: 0.01}",
        "{type: ftrl, l1: 0.0001}", "{type: rowwise_adagrad, weight_decay: 0.01}"};
    write_click_job(700);
    for (size_t i = 0; i < G_N_ELEMENTS(optimizers); i++) {
        char *common = text("--set 'optimizer=%s' --set runtime.threads=1", optimizers[i]);
        expect(g_str_equal(predictions(common, ""), predictions(common, "--servers 3")),
               "%s differs", common);
    }
}

TEST(kernels_that_threads_share_change_no_bit) {
    static const char *const shared[] = {"deepfm", "dlrm"};
    write_click_job(5003);
    for (size_t m = 0; m < G_N_ELEMENTS(shared); m++) {
        char *common = text("--set model.type=%s --set model.embedding_dim=70 --set "
                            "model.hidden=[330,460] --set train.batch=2600",
                            shared[m]);
        char *expected = predictions(common, "--set runtime.threads=1");
        for (int servers = 0; servers < 2; servers++)
            expect(g_str_equal(
                       expected,
                       predictions(common, text("--set runtime.threads=3 --servers %d", servers))),
                   "%s differs with %d servers", shared[m], servers);
    }
}

TEST(another_seed_gives_another_model) {
    write_click_job(200);
    assert_string_not_equal(predictions("", ""), predictions("", "--set train.seed=2"));
}

TEST(every_provider_trains_alike) {
    write_click_job(1000);
    series expected = losses_of(train("--set runtime.providers=reference"));
    assert_true(largest_gap(losses_of(train("")), expected) < 1e-5);
    assert_true(largest_gap(losses_of(train("--set runtime.providers=openblas")), expected) < 1e-5);
}

TEST_MAIN(CASE(losses_agree_across_layouts_when_shuffled),
          CASE(losses_agree_across_layouts_in_file_order),
          CASE(servers_segments_fusion_threads_and_reruns_change_no_bit),
          CASE(kernels_that_threads_share_change_no_bit),
          CASE(every_optimizer_gives_one_process_bits_on_servers),
          CASE(another_seed_gives_another_model), CASE(every_provider_trains_alike))
