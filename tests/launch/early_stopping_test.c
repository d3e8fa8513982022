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
        if (!is_sampled(i)) continue;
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

TEST(the_log_has_no_say_in_what_is_best) {
    static const char *const edits[] = {"rm", "sed -i '1s/^/\\n/'", "sed -i s/0.6/0.1/"};
    write_job();
    sheaf_ok(PATIENT "--out whole");
    sheaf_ok(JOB "--set train.early_stopping=1 --out first");
    for (size_t i = 0; i < G_N_ELEMENTS(edits); i++) {
        command_ok("cp -r first run%zu", i);
        command_ok("%s run%zu/metrics.jsonl", edits[i], i);
        sheaf_ok(PATIENT "--out run%zu --resume", i);
        assert_string_equal(sheaf_ok("eval run%zu valid.csv", i), sheaf_ok("eval whole valid.csv"));
        assert_int_equal(summary(text("run%zu", i), "steps"), summary("whole", "steps"));
    }
    assert_string_equal(get_file("run1/metrics.jsonl") + 1, get_file("whole/metrics.jsonl"));
}

static void assert_reports_its_model(const char *run, const char *rows) {
    assert_close(summary(run, "valid.loss"),
                 number(parse_json(sheaf_ok("eval %s %s", run, rows)), "loss"), 1e-6);
}

/* On its own training rows a later model is always better, and on the others an early one is. */
TEST(scores_on_other_validation_rows_are_never_compared) {
    static const char *const splits[] = {"", "--workers 2 --servers 2"};
    write_job();
    put_file("other.csv", command_ok("'%s' 400 3", build_path("examples/generate_clicks")));
    for (int i = 0; i < 2; i++) {
        char *run = text("run%d", i);
        sheaf_ok(PATIENT "%s --out %s", splits[i], run);
        double best = summary(run, "best_step");
        assert_exit(
            sheaf(PATIENT "%s --out %s --resume --set data.valid=other.csv", splits[i], run), 0,
            "the validation rows have changed");
        assert_int_equal(summary(run, "best_step"), best);
        assert_reports_its_model(run, "other.csv");
        sheaf_ok(PATIENT "%s --out %s --resume --set data.valid=clicks.csv", splits[i], run);
        assert_int_equal(summary(run, "best_step"), 40 * 12);
        assert_reports_its_model(run, "clicks.csv");
    }
}

TEST(the_best_stays_when_a_resumed_job_does_not_stop_early) {
    write_job();
    sheaf_ok(PATIENT);
    char *best = text("run/checkpoints/step-%012.0f/manifest.json", summary("run", "best_step"));
    assert_exit(sheaf(JOB "--resume"), 0, "no longer stops early");
    assert_true(g_file_test(best, G_FILE_TEST_EXISTS));
    assert_reports_its_model("run", "valid.csv");
}

TEST(a_best_model_that_is_gone_is_named) {
    write_job();
    sheaf_ok(PATIENT "--set train.keep_checkpoints=9");
    command_ok("rm -r run/checkpoints/step-%012.0f", summary("run", "best_step"));
    assert_exit(sheaf("predict run valid.csv"), 0, "using the last model, not the best");
    assert_exit(sheaf(PATIENT "--resume"), 0, "that was the best model");
    assert_reports_its_model("run", "valid.csv");
}

/* An earlier release's manifests name the best step, but not its score. */
TEST(a_best_model_without_a_score_is_scored_again) {
    write_job();
    sheaf_ok(PATIENT "--out whole");
    sheaf_ok(JOB "--set train.early_stopping=1");
    char *path = text("run/checkpoints/step-%012.0f/manifest.json", summary("run", "steps"));
    json_t *manifest = read_json(path);
    for (const char *const *key =
             (const char *[]){"train_xxh3", "valid_xxh3", "evaluated", "valid", "best_valid", NULL};
         *key; key++)
        assert_int_equal(json_object_del(json_at(manifest, "details"), *key), 0);
    json_dump_file(manifest, path, 0);
    sheaf_ok(PATIENT "--resume");
    assert_keeps_the_best("run");
    assert_same_run("run", "whole");
}

/* An epoch has 12 steps. */
TEST(evaluations_within_an_epoch_change_no_bit) {
    static const char *const splits[] = {"", "--servers 2 --set cluster.cache_rows=500"};
    write_job();
    for (size_t i = 0; i < G_N_ELEMENTS(splits); i++) {
        char *job = text(JOB "--set train.epochs=2 %s", splits[i]);
        sheaf_ok("%s --out plain%zu", job, i);
        sheaf_ok("%s --set train.eval_every=5 --out often%zu", job, i);
        assert_string_equal(sheaf_ok("predict often%zu valid.csv", i),
                            sheaf_ok("predict plain%zu valid.csv", i));
        assert_string_equal(
            command_ok("awk -F'[ ,]' '/valid/ { printf \"%%s \", $2 }' often%zu/metrics.jsonl", i),
            "5 10 12 15 20 24 ");
    }
}

TEST(the_best_model_may_be_from_within_an_epoch) {
    write_job();
    assert_contains(sheaf_ok(JOB "--set train.early_stopping=1 --set train.eval_every=1"),
                    "It is the best one, from step");
    assert_int_equal(summary("run", "steps"), summary("run", "best_step") + 12);
    assert_reports_its_model("run", "valid.csv");
}

TEST(a_model_that_a_constant_would_match_is_warned_of) {
    write_job();
    assert_exit(sheaf(JOB "--set train.epochs=10"), 0, "no better than a constant prediction");
    process *good = sheaf(JOB "--set train.epochs=10 --set data.valid=clicks.csv --out good");
    assert_null(strstr(assert_exit(good, 0, "")->err, "warning"));
}

TEST(it_needs_rows_to_validate_on) {
    write_job();
    assert_exit(sheaf("train job.yaml --set train.early_stopping=1"), 2, "needs data.valid");
}

TEST_MAIN(
    CASE(the_best_model_is_kept_in_every_way_to_split), CASE(a_resumed_run_remembers_its_best),
    CASE(a_kill_changes_neither_the_stop_nor_the_best), CASE(the_log_has_no_say_in_what_is_best),
    CASE(scores_on_other_validation_rows_are_never_compared),
    CASE(the_best_stays_when_a_resumed_job_does_not_stop_early),
    CASE(a_best_model_that_is_gone_is_named), CASE(a_best_model_without_a_score_is_scored_again),
    CASE(evaluations_within_an_epoch_change_no_bit),
    CASE(the_best_model_may_be_from_within_an_epoch),
    CASE(a_model_that_a_constant_would_match_is_warned_of), CASE(it_needs_rows_to_validate_on))
