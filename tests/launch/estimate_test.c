#include "launch/plan/estimate.h"

#include "tests/support/program.h"

static sheaf_estimate estimate_for(int workers, int servers, double gigabits, double latency) {
    sheaf_job job = {.workers = workers, .servers = servers, .train.batch = 100L * workers};
    int64_t tried = sheaf_estimate_trial_workers(&job);
    /* A worker computes for 10 ms, costs a server 1 ms, and moves a megabyte. */
    sheaf_costs costs = {tried, 0.010, 0.001 * (double)tried, 4e5, 6e5};
    return sheaf_estimate_of(&job, &costs, (sheaf_link_speed){gigabits, latency});
}

TEST(the_bottleneck_follows_the_size_and_the_link) {
    sheaf_estimate small = estimate_for(2, 2, 100, 0);
    assert_int_equal(small.bottleneck, SHEAF_ON_WORKERS);
    assert_true(fabs(small.examples_per_second * 0.0111 / 200 - 1) < 0.01);

    sheaf_estimate crowded = estimate_for(64, 2, 100, 0);
    assert_int_equal(crowded.bottleneck, SHEAF_ON_SERVERS);
    assert_in_range(crowded.seconds[SHEAF_ON_SERVERS] * 1e3, 32, 34);
    assert_int_equal(estimate_for(64, 32, 100, 0).bottleneck, SHEAF_ON_WORKERS);

    sheaf_estimate thin = estimate_for(8, 2, 1, 0);
    assert_int_equal(thin.bottleneck, SHEAF_ON_LINKS);
    assert_in_range(thin.seconds[SHEAF_ON_LINKS] * 1e3, 32, 34);
    assert_contains(thin.advice, "add servers");
    assert_close(estimate_for(2, 8, 1, 0).seconds[SHEAF_ON_LINKS], thin.seconds[SHEAF_ON_LINKS] / 4,
                 1e-9);

    sheaf_estimate far = estimate_for(8, 2, 100, 0.02);
    assert_in_range(far.seconds[SHEAF_ON_LINKS] * 1e3, 40, 41);
    assert_string_equal(far.advice, "raise train.batch");
}

TEST(a_trial_foretells_a_servers_bytes_and_leaves_nothing) {
    const char *job =
        "job.yaml --workers 6 --servers 2 --set train.batch=300 --set data.valid=clicks.csv";
    write_click_job(1200);
    command_ok("mkdir scratch");
    json_t *plan = parse_json(output_of(
        assert_exit(finish(start_with("TMPDIR=scratch",
                                      "plan %s --estimate --link 0.001 --latency 0 --json", job)),
                    0, "")));
    assert_string_equal(command_ok("ls -A scratch"), "");
    sheaf_ok("train %s --set train.epochs=5 --out run", job);
    double megabits = summary("run", "rpc.bytes") / summary("run", "steps") / 2 * 8e-6;
    double ratio = number(plan, "estimate.seconds.network") / megabits;
    expect(ratio > 0.95 && ratio < 1.1, "the estimate is %g times the bytes", ratio);
    assert_true(number(plan, "estimate.seconds.workers") > 0 &&
                summary("run", "servers.1.cpu_seconds") > 0);
    assert_contains(sheaf_ok("plan job.yaml --servers 1 --estimate --latency 1000"),
                    "The bottleneck is the network");
}

TEST(an_estimate_that_cannot_be_made_is_refused) {
    write_click_job(10);
    assert_exit(sheaf("plan job.yaml --estimate"), 2, "synchronous jobs with servers");
    assert_exit(sheaf("plan job.yaml --workers 2 --estimate --set cluster.consistency=async"), 2,
                "synchronous");
    assert_exit(sheaf("plan job.yaml --workers 2 --link 10"), 2, "need --estimate");
    assert_exit(sheaf("plan job.yaml --workers 2 --estimate --dot"), 2, "--dot");
    assert_exit(sheaf("plan job.yaml --workers 2 --estimate --link 10G"), 2, "without a unit");
    assert_exit(sheaf("plan job.yaml --workers 2 --estimate --link 0"), 2, "--link 0");
    assert_exit(sheaf("plan job.yaml --workers 2 --estimate --latency nan"), 2, "--latency nan");
    assert_exit(sheaf("plan job.yaml --workers 2 --estimate --set data.train=absent.csv"), 2,
                "absent.csv");
}

TEST_MAIN(CASE(the_bottleneck_follows_the_size_and_the_link),
          CASE(a_trial_foretells_a_servers_bytes_and_leaves_nothing),
          CASE(an_estimate_that_cannot_be_made_is_refused))
