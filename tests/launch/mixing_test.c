/* Nodes that mix the examples of a step: their messages, their limits, and their recovery. */
#include "tests/support/program.h"

#define NORMALISED "job.yaml --set model.batch_norm=true --set model.hidden=[6,5] "
#define CLUSTER "--workers 3 --servers 2 "

static double messages_per_step(const char *job) {
    static int runs;
    const char *run = text("counted%d", runs++);
    sheaf_ok("train %s --out %s", job, run);
    double planned = number(parse_json(sheaf_ok("plan %s --json", job)), "messages_per_step");
    assert_close(planned, summary(run, "rpc.messages") / summary(run, "steps"), 0);
    return planned;
}

TEST(each_batch_norm_costs_two_round_trips_to_one_server) {
    write_click_job(200);
    double plain = 2 * 3 * 2;
    assert_close(messages_per_step("job.yaml " CLUSTER), plain, 0);
    assert_close(messages_per_step(NORMALISED CLUSTER "--set model.batch_norm_over=worker"), plain,
                 0);
    assert_close(messages_per_step(NORMALISED CLUSTER), plain + 2 * 2 * 2 * 3, 0);
}

TEST(batch_norm_over_the_step_is_one_process_answer) {
    static const char *const ways[] = {
        CLUSTER, "--workers 2 --servers 1 --set cluster.fusion=none",
        "--workers 2 --servers 2 --set cluster.cache_rows=5000 --set cluster.cache_staleness=1"};
    const char *job = "train " NORMALISED "--set 'optimizer={type: sgd, lr: 0.05}'";
    write_click_job(502); /* the last step leaves one of three workers without rows */
    sheaf_ok("%s --out alone", job);
    series expected = predictions_in(sheaf_ok("predict alone clicks.csv"));
    for (size_t i = 0; i < G_N_ELEMENTS(ways); i++) {
        sheaf_ok("%s %s --out split%zu", job, ways[i], i);
        assert_close(largest_gap(losses_of("alone"), losses_of(text("split%zu", i))), 0, 1e-4);
        series found = predictions_in(sheaf_ok("predict split%zu clicks.csv", i));
        assert_close(largest_gap(expected, found), 0, 1e-4);
    }
    sheaf_ok("%s " CLUSTER "--set model.batch_norm_over=worker --out apart", job);
    assert_true(largest_gap(losses_of("alone"), losses_of("apart")) > 1e-3);
}

TEST(ways_to_split_that_part_a_step_refuse_it_or_warn) {
    static const char *const keys[] = {"consistency=async", "consistency=bounded", "stages=2",
                                       "micro_batches=2"};
    write_click_job(100);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        const char *job = text("train " NORMALISED "--workers 2 --set cluster.%s", keys[i]);
        assert_exit(sheaf("%s --set model.batch_norm_over=step", job), 2,
                    "cannot go with model.batch_norm_over: step");
        assert_exit(sheaf("%s --out run%zu", job, i), 0, "statistics from each worker's slice");
    }
}

TEST(a_run_from_before_the_key_goes_on_over_each_worker) {
    const char *job = "train " NORMALISED CLUSTER;
    write_click_job(200);
    sheaf_ok("%s --set model.batch_norm_over=worker --set train.epochs=3 --out whole", job);
    sheaf_ok("%s --set model.batch_norm_over=worker", job);
    json_t *stored = read_json("run/job.json");
    assert_int_equal(json_object_del(json_at(stored, "model"), "batch_norm_over"), 0);
    json_dump_file(stored, "run/job.json", 0);
    sheaf_ok("%s --resume --set train.epochs=2", job);
    sheaf_ok("%s --resume --set train.epochs=3", job);
    assert_string_equal(sheaf_ok("predict run clicks.csv"), sheaf_ok("predict whole clicks.csv"));
}

TEST_MAIN(CASE(each_batch_norm_costs_two_round_trips_to_one_server),
          CASE(batch_norm_over_the_step_is_one_process_answer),
          CASE(ways_to_split_that_part_a_step_refuse_it_or_warn),
          CASE(a_run_from_before_the_key_goes_on_over_each_worker))
