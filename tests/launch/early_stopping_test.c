/* A job that soon overfits, so that its last model is not its best. */
#include <signal.h>

#include "tests/support/program.h"

#define JOB                                                                                        \
    "train job.yaml --set data.valid=valid.csv --set train.epochs=40 --set "                       \
    "train.keep_checkpoints=1 --set 'optimizer={type: adam, lr: 0.004}' "
#define PATIENT JOB "--set train.early_stopping=3 "

static void write_job(void) {
    write_click_job(600);
    put_file("valid.csv", command_ok("'%s' 400 2", build_path("examples/generate_clicks")));
}

/* Finds the best evaluation in the metrics, and checks that the run ended three after it. */
static void assert_keeps_the_best(const char *run) {
    GStrv lines = keep(g_strsplit(get_file(text("%s/metrics.jsonl", run)), "\n", 0), g_strfreev);
    json_t *best = NULL;
    json_t *last = NULL;
    for (; **lines; lines++) {
        if (!strstr(*lines, "valid")) continue;
        last = parse_json(*lines);
        if (!best || number(last, "valid.loss") < number(best, "valid.loss")) best = last;
    }
    assert_int_equal(number(last, "epoch"), number(best, "epoch") + 3);
    assert_int_equal(summary(run, "steps"), number(last, "step"));
    assert_int_equal(summary(run, "best_step"), number(best, "step"));
    assert_close(summary(run, "valid.loss"), number(best, "valid.loss"), 1e-12);
    assert_close(number(parse_json(sheaf_ok("eval %s valid.csv", run)), "loss"),
                 number(best, "valid.loss"), 1e-5);
}

TEST(the_best_model_is_kept_in_every_way_to_split) {
    static const char *const splits[] = {
        "",
        "--workers 2 --servers 2",
        "--workers 3 --set cluster.consistency=async",
        "--workers 3 --servers 2 --set cluster.consistency=bounded",
        "--workers 2 --set cluster.cache_rows=500",
        "--workers 2 --servers 0 --set cluster.stages=2"};
    write_job();
    for (size_t i = 0; i < G_N_ELEMENTS(splits); i++) {
        assert_contains(sheaf_ok(PATIENT "%s --out run%zu", splits[i], i), "Stopped early");
        assert_keeps_the_best(text("run%zu", i));
    }
}

TEST(a_resumed_run_remembers_its_best) {
    write_job();
    sheaf_ok(PATIENT "--out whole");
    sheaf_ok(JOB "--set train.early_stopping=1 --out parts");
    assert_exit(sheaf(JOB "--set train.early_stopping=1 --out parts --resume"), 0,
                "raise train.early_stopping");
    sheaf_ok(PATIENT "--out parts --resume --servers 1");
    assert_keeps_the_best("parts");
    assert_same_run("parts", "whole");
}

TEST(a_kill_changes_neither_the_stop_nor_the_best) {
    write_job();
    sheaf_ok(PATIENT "--set train.batch=2 --workers 2 --out calm");
    for (int round = 0; round < rounds(2, 30); round++) {
        char *run = text("run%d", round);
        process *p = start(PATIENT "--set train.batch=2 --workers 2 --out %s", run);
        await(steps_logged(run) > 0);
        kill(pid_of(run, round % 2 ? "server" : "worker", 0), SIGKILL);
        assert_exit(finish(p), 0, "");
        assert_keeps_the_best(run);
        assert_same_run(run, "calm");
    }
}

TEST(it_needs_rows_to_validate_on) {
    write_job();
    assert_exit(sheaf("train job.yaml --set train.early_stopping=1"), 2, "needs data.valid");
}

TEST_MAIN(CASE(the_best_model_is_kept_in_every_way_to_split),
          CASE(a_resumed_run_remembers_its_best),
          CASE(a_kill_changes_neither_the_stop_nor_the_best), CASE(it_needs_rows_to_validate_on))
