/* The commands' flags, outputs and exit statuses. */
#include <stdio.h>

#include "tests/support/program.h"

TEST(help_and_version_go_to_standard_output) {
    assert_contains(sheaf_ok("--version"), "sheaf 0.");
    assert_contains(sheaf_ok("--help"), "predict");
    assert_contains(sheaf_ok("train --help"), "--workers N");
    assert_exit(sheaf("%s", ""), 2, "Usage:");
    assert_exit(sheaf("trian"), 2, "did you mean \"train\"");
    assert_exit(sheaf("evaluate"), 2, "did you mean \"eval\"");
    assert_exit(sheaf("deploy"), 2, "unknown command \"deploy\". See");
    assert_exit(sheaf("members"), 2, "unknown command \"members\". See");
    assert_exit(sheaf("train job.yaml --wrokers 2"), 2, "--wrokers");
    assert_exit(sheaf("predict run"), 2, "usage: sheaf predict RUN DATA");
}

TEST(a_run_holds_its_summary_metrics_and_processes) {
    write_click_job(1000);
    process *p = sheaf("train job.yaml --workers 2 --set train.log_every=10 --set train.epochs=2 "
                       "--set data.valid=clicks.csv");
    assert_null(strchr(assert_exit(p, 0, "step 40/40")->err, '\r'));
    assert_int_equal(summary("run", "steps"), 40);
    assert_int_equal(summary("run", "examples"), 2000);
    assert_int_equal(summary("run", "recoveries"), 0);
    assert_close(summary("run", "examples_per_second") * summary("run", "seconds"), 2000, 1e-6);
    assert_true(summary("run", "servers.0.rows") > 500);
    assert_contains(get_file("run/metrics.jsonl"), "{\"step\": 20, \"epoch\": 1, \"valid\": {");
    assert_int_equal(json_array_size(json_at(read_json("run/cluster.json"), "processes")), 4);

    sheaf_ok("train job.yaml --workers 2 --set train.epochs=2 --out each");
    series each = losses_of("each");
    double mean = 0;
    for (int step = 10; step < 20; step++) mean += each.values[step] / 10;
    assert_int_equal(losses_of("run").count, 4);
    assert_close(losses_of("run").values[1], mean, 1e-7);
}

TEST(a_terminal_gets_a_progress_bar) {
    write_click_job(200);
    char *screen = command_ok("env TERM=xterm script -qec \"'%s' train job.yaml\" /dev/null",
                              build_path("sheaf"));
    assert_contains(screen, "\r100% [####");
    assert_contains(screen, "examples/s");
}

TEST(an_existing_run_is_not_overwritten) {
    write_click_job(100);
    sheaf_ok("train job.yaml");
    char *before = get_file("run/summary.json");
    assert_exit(sheaf("train job.yaml"), 2, "already holds a run");
    assert_string_equal(get_file("run/summary.json"), before);
}

TEST(a_moved_run_predicts_and_evaluates_as_training_did) {
    write_click_job(300);
    sheaf_ok("train job.yaml --workers 2 --servers 3 --set data.valid=clicks.csv --set "
             "model.batch_norm=true");
    assert_true(!rename("run", "moved") && !rename("clicks.csv", "rows.csv") &&
                !remove("job.yaml"));
    json_t *metrics = parse_json(sheaf_ok("eval moved rows.csv"));
    assert_close(number(metrics, "auc"), summary("moved", "valid.auc"), 1e-4);
    series p = predictions_in(sheaf_ok("predict moved rows.csv"));
    series raw = predictions_in(sheaf_ok("predict moved rows.csv --raw"));
    GStrv rows = keep(g_strsplit(get_file("rows.csv"), "\n", 0), g_strfreev);
    double loss = 0;
    assert_int_equal(p.count, 300);
    for (int i = 0; i < p.count; i++) {
        assert_close(p.values[i], 1 / (1 + exp(-raw.values[i])), 1e-6);
        loss -= log(g_str_has_suffix(rows[i + 1], "1") ? p.values[i] : 1 - p.values[i]) / p.count;
    }
    assert_close(number(metrics, "loss"), loss, 1e-6);
    assert_close(summary("moved", "valid.loss"), loss, 1e-6);
}

TEST(prediction_needs_no_label_but_evaluation_does) {
    write_click_job(100);
    sheaf_ok("train job.yaml");
    put_file("new.csv", "user,item,site,hour,tags,views,price\nu1,i1,site1,3,,4,5\n");
    assert_int_equal(predictions_in(sheaf_ok("predict run new.csv")).count, 1);
    assert_exit(sheaf("eval run new.csv"), 2, "new.csv:1: the header has no column \"clicked\"");
    assert_null(strstr(sheaf("eval run new.csv")->err, "nearest"));
    assert_exit(sheaf("predict . new.csv"), 2, "not a run's folder");
}

TEST(a_url_is_not_taken_for_a_path) {
    static const char *const commands[] = {
        "train job.yaml --set data.train=s3://bucket/*.csv",
        "launch job.yaml --slurm --dry-run --set data.valid=s3://bucket/a.csv",
        "train job.yaml --out s3://bucket/run",
        "train s3://bucket/job.yaml",
        "init s3://bucket/a.csv --label y",
        "predict run s3://bucket/a.csv",
        "export run --embeddings s3://bucket/vectors",
    };
    write_click_job(100);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        assert_contains(assert_exit(sheaf("%s", commands[i]), 2, " s3://bucket/")->err, "is a URL");
    assert_false(g_file_test("s3:", G_FILE_TEST_EXISTS));
}

TEST(a_batch_far_above_the_rows_is_all_of_them) {
    write_click_job(300);
    for (int workers = 1; workers <= 2; workers++) {
        char *train = text("train job.yaml --workers %d --set data.valid=clicks.csv --set "
                           "model.hidden=[40000] --set train.epochs=2",
                           workers);
        sheaf_ok("%s --set train.batch=300 --out all%d", train, workers);
        sheaf_ok("%s --set train.batch=2000000000 --out above%d", train, workers);
        assert_same_run(text("above%d", workers), text("all%d", workers));
    }
}

TEST(a_damaged_shard_is_named) {
    write_click_job(100);
    sheaf_ok("train job.yaml --servers 2");
    FILE *shard = fopen("run/checkpoints/step-000000000002/shard-1.safetensors", "r+");
    assert_true(shard && !fseek(shard, -3, SEEK_END) && fputs("bad", shard) >= 0 && !fclose(shard));
    assert_exit(sheaf("predict run clicks.csv"), 2, "shard-1.safetensors: the file is damaged");
}

/* Each fixture was written by the release that brought its format, and is never regenerated. */
TEST(a_run_of_format_1_still_predicts_the_same) {
    char *fixture = source_path("tests/fixtures/run-format-1");
    series now = predictions_in(sheaf_ok("predict '%s/run' '%s/rows.csv'", fixture, fixture));
    assert_true(largest_gap(now, predictions_in(get_file(text("%s/predictions.csv", fixture)))) <
                1e-6);
}

/* This run also has small tables, and a best checkpoint before its last. */
TEST(ids_of_format_1_still_name_the_same_vectors) {
    char *fixture = source_path("tests/fixtures/ids-format-1");
    sheaf_ok("export '%s/run' --embeddings vectors", fixture);
    assert_string_equal(get_file("vectors/city.jsonl"), get_file(text("%s/city.jsonl", fixture)));
}

TEST_MAIN(CASE(help_and_version_go_to_standard_output),
          CASE(a_run_holds_its_summary_metrics_and_processes), CASE(a_terminal_gets_a_progress_bar),
          CASE(an_existing_run_is_not_overwritten),
          CASE(a_moved_run_predicts_and_evaluates_as_training_did),
          CASE(prediction_needs_no_label_but_evaluation_does), CASE(a_damaged_shard_is_named),
          CASE(a_url_is_not_taken_for_a_path), CASE(a_batch_far_above_the_rows_is_all_of_them),
          CASE(a_run_of_format_1_still_predicts_the_same),
          CASE(ids_of_format_1_still_name_the_same_vectors))
