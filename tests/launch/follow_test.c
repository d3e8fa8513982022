/* A job that follows a folder trains on each file once, whatever befalls it. */
#include <glib/gstdio.h>
#include <signal.h>
#include <unistd.h>

#include "tests/support/days.h"

#define PLAIN                                                                                      \
    "train job.yaml --set train.shuffle=false --set optimizer.type=adam --set optimizer.lr=0.01 "  \
    "--set model.dropout=0.1 --set train.log_every=3 "
#define FOLLOW PLAIN "--set data.train=inbox --set data.follow=true "
#define CLUSTER "--workers 2 --servers 2 "

enum { BATCH = 50 };

static void stop(process *job) {
    sheaf_ok("stop run");
    assert_exit(finish(job), 0, "");
}

static json_t *metrics_lines(const char *run) {
    char *lines = g_strdelimit(g_strchomp(get_file(text("%s/metrics.jsonl", run))), "\n", ',');
    return parse_json(text("[%s]", lines));
}

static void assert_as_one_run(const char *flags) {
    sheaf_ok(PLAIN "%s --out whole", flags);
    assert_same_model("run", "whole");
    assert_close(largest_gap(losses_of("run"), losses_of("whole")), 0, 0);
    assert_close(summary("run", "examples"), summary("whole", "examples"), 0);
}

static void assert_every_row_is_scored(void) {
    json_t *lines = metrics_lines("run");
    for (size_t i = 0; i < json_array_size(lines); i++) {
        json_t *line = json_array_get(lines, i);
        assert_int_equal(number(line, "progressive.rows"), 3 * BATCH);
        assert_close(number(line, "progressive.loss"), number(line, "loss"), 1e-5);
    }
}

TEST(files_that_come_give_the_bits_of_one_run_however_it_is_split) {
    static const char *const layouts[] = {
        "",
        (CLUSTER "--set cluster.fusion=none --set cluster.compression=bf16"),
        "--workers 2 --servers 1 --set cluster.stages=2 --set cluster.micro_batches=2",
        "--workers 2 --servers 0 --set 'cluster.placement={hidden1: \"worker:1\"}'",
        "--servers 1 --set cluster.cache_rows=2000",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
        command_ok("rm -rf run whole inbox");
        write_days(3, 4 * BATCH);
        deliver_day(0);
        deliver_day(1);
        process *job = start(FOLLOW "%s --in-process", layouts[i]);
        await(waits_after(8));
        assert_string_equal(sheaf_ok("checkpoint run"), "Saved step 8\n");
        deliver_day(2);
        await(waits_after(12));
        stop(job);
        assert_as_one_run(text("%s --in-process", layouts[i]));
        assert_every_row_is_scored();
    }
}

TEST(kills_of_any_process_change_no_bit) {
    int days = rounds(6, 60);
    write_days(days, 40 * BATCH);
    const char *flags = CLUSTER "--set train.checkpoint_every=50ms --set cluster.max_restarts=99";
    process *job = start(FOLLOW "%s", flags);
    for (int day = 0; day < days; day++) {
        await(waits_after(40 * day));
        deliver_as(text("day%d.csv", day), text("%03d.csv", day));
        g_usleep((gulong)random_below(200000));
        const char *role = (const char *[]){"worker", "server", "coordinator"}[day % 3];
        double recoveries = number(run_status(), "recoveries");
        kill(pid_of("run", role, *role == 'c' ? 0 : random_below(2)), SIGKILL);
        await(trains_after((int)recoveries + 1));
        if (*role != 'c') continue;
        kill(job->pid, SIGKILL);
        finish(job);
        await(!survivors_of("run"));
        job = start(FOLLOW "%s --resume", flags);
    }
    await(waits_after(40 * days));
    stop(job);
    assert_as_one_run(CLUSTER);
}

TEST(a_resume_goes_on_within_a_file_and_keeps_the_order_of_arrival) {
    write_days(3, 4 * BATCH);
    deliver_as("day0.csv", "z.csv");
    sheaf_ok(FOLLOW "--set train.steps=2");
    deliver_as("day1.csv", "b.csv");
    command_ok("mv inbox moved");
    sheaf_ok(FOLLOW "--resume --set train.steps=7 --set data.train=moved");
    command_ok("mv moved inbox");
    command_ok("rm inbox/z.csv");
    command_ok("mv inbox/b.csv inbox/renamed.csv");
    deliver_as("day2.csv", "a.csv");
    sheaf_ok(FOLLOW "--resume --set train.steps=12");
    assert_as_one_run("");
    assert_every_row_is_scored();
    assert_exit(sheaf(PLAIN "--resume"), 2, "data.follow is false, but to resume");
    command_ok("rm run/followed.jsonl");
    assert_exit(sheaf(FOLLOW "--resume"), 2,
                "does not say which files the run had taken by step 12");
}

TEST(rows_of_a_file_that_has_gone_are_reported) {
    write_days(2, 4 * BATCH);
    deliver_day(0);
    sheaf_ok(FOLLOW "--set train.steps=1");
    command_ok("rm inbox/day0.csv");
    deliver_day(1);
    assert_exit(sheaf(FOLLOW "--resume --set train.steps=5"), 0,
                "day0.csv has changed or gone before a checkpoint covered it, so 150 of the rows");
    assert_int_equal(summary("run", "examples"), 5 * BATCH);
}

TEST(a_damaged_checkpoint_has_the_files_since_the_one_before_read_again) {
    write_days(2, 4 * BATCH);
    process *job = start(FOLLOW "--servers 1");
    for (int day = 0; day < 2; day++) {
        deliver_day(day);
        await(waits_after(4 * day + 4));
        sheaf_ok("checkpoint run");
    }
    await(!g_file_test("run/blocks/after4.json", G_FILE_TEST_EXISTS));
    command_ok("truncate -s 100 run/checkpoints/step-000000000008/shard-0.safetensors");
    kill(pid_of("run", "server", 0), SIGKILL);
    await(number(run_status(), "recoveries") == 1 && waits_after(8));
    stop(job);
    assert_contains(job->err, "going on after step 4");
    assert_as_one_run("");
}

TEST(a_bad_file_is_set_aside_until_it_is_mended) {
    write_days(3, 70);
    char *bad = text("%s1,only,three\n", get_file("day1.csv"));
    deliver_as(put_file("bad.csv", bad), "1.csv");
    deliver_as("day0.csv", "2.csv");
    put_file("inbox/3.csv.tmp", "clicked,us");
    put_file("inbox/_SUCCESS", "");
    assert_int_equal(symlink("nowhere", "inbox/link.csv"), 0);
    process *job = start(FOLLOW "--set data.numeric_transform=standardize");
    await(waits_after(2));
    assert_int_equal(number(run_status(), "set_aside"), 1);
    assert_string_equal(get_file("inbox/1.csv"), bad);

    deliver_as("day0.csv", "2.csv");
    deliver_as("day1.csv", "1.csv");
    await(waits_after(4));
    deliver_as(put_file("longer.csv",
                        text("%s%s", get_file("day1.csv"), strchr(get_file("day2.csv"), '\n') + 1)),
               "1.csv");
    deliver_as("day2.csv", "2.csv");
    await(waits_after(6));
    assert_int_equal(number(run_status(), "set_aside"), 0);
    stop(job);
    assert_int_equal(summary("run", "examples"), 3 * 70);
    assert_contains(job->err, "inbox/1.csv:72: ");
    assert_contains(job->err, "the file is set aside, and the job goes on");
    assert_contains(job->err, "inbox/1.csv has grown since it was read");
    assert_contains(job->err, "inbox/link.csv: No such file");
    assert_null(strstr(job->err, ".tmp"));
}

static double cpu_seconds_of(GPid pid) {
    GStrv fields =
        keep(g_strsplit(strrchr(get_file(text("/proc/%d/stat", pid)), ')'), " ", 0), g_strfreev);
    return (g_ascii_strtod(fields[12], NULL) + g_ascii_strtod(fields[13], NULL)) /
           (double)sysconf(_SC_CLK_TCK);
}

static double job_cpu_seconds(void) {
    return cpu_seconds_of(pid_of("run", "coordinator", 0)) +
           cpu_seconds_of(pid_of("run", "worker", 0)) + cpu_seconds_of(pid_of("run", "server", 0));
}

TEST(an_idle_job_saves_by_the_clock_and_is_not_taken_for_hung) {
    write_days(1, 70);
    process *job =
        start(FOLLOW "--servers 1 --set train.checkpoint_every=0.5s --set cluster.peer_timeout=2 "
                     "--set 'data.train=inbox/*/*.csv' --set data.valid=clicks.csv");
    await(waits_after(0));
    assert_string_equal(sheaf_ok("checkpoint run"), "Saved step 0\n");
    command_ok("mkdir inbox/day=1");
    deliver_as("day0.csv", "day=1/part.csv");
    await(g_file_test("run/checkpoints/step-000000000002/manifest.json", G_FILE_TEST_EXISTS));
    await(!g_file_test("run/blocks/after0-0.rows", G_FILE_TEST_EXISTS));
    double before = job_cpu_seconds();
    g_usleep(2 * G_USEC_PER_SEC);
    assert_true(job_cpu_seconds() - before < 0.5);
    assert_string_equal(sheaf_ok("checkpoint run"), "Saved step 2\n");
    stop(job);
    assert_int_equal(summary("run", "recoveries"), 0);
    assert_close(summary("run", "valid.auc"),
                 number(parse_json(sheaf_ok("eval run clicks.csv")), "auc"), 1e-9);
}

TEST(a_job_may_be_stopped_before_any_file_comes) {
    write_days(1, 170);
    process *job = start(FOLLOW CLUSTER);
    await(waits_after(0));
    stop(job);
    assert_int_equal(summary("run", "steps"), 0);
    deliver_day(0);
    sheaf_ok(FOLLOW "--resume --set train.steps=4");
    assert_as_one_run("");
}

/* Each file is one batch, so its rows are scored by the model that the files before it left. */
TEST(progressive_metrics_are_those_of_the_model_before_the_rows) {
    write_days(3, 400);
    for (int day = 0; day < 3; day++) deliver_day(day);
    const char *job =
        "train job.yaml --set train.batch=400 --set data.train=inbox --set data.follow=true "
        "--set model.type=lr --set data.valid=day0.csv --set train.eval_every=2 "
        "--set optimizer.schedule.type=cosine --set optimizer.schedule.steps=9";
    sheaf_ok("%s --set train.steps=2 --workers 3", job);
    json_t *expected = parse_json(sheaf_ok("eval run day2.csv"));
    sheaf_ok("%s --set train.steps=3 --workers 3 --resume", job);
    json_t *lines = metrics_lines("run");
    assert_int_equal(number(lines, "2.valid.rows"), 400);
    for (const char *const *key = (const char *[]){"rows", "loss", "auc", "calibration", NULL};
         *key; key++)
        assert_close(number(lines, text("3.progressive.%s", *key)), number(expected, *key), 1e-5);
}

static int files_in(const char *folder) {
    return (int)g_strv_length(keep(g_strsplit(command_ok("ls %s", folder), "\n", 0), g_strfreev)) -
           1;
}

TEST(rows_and_the_text_of_ids_go_once_they_are_of_no_use) {
    enum { DAYS = 12 };
    write_days(DAYS, 2 * BATCH);
    const char *flags = "--set tables.evict_after=3 --set train.keep_checkpoints=1";
    process *job = start(FOLLOW "%s --set train.checkpoint_every=2", flags);
    for (int day = 0; day < DAYS; day++) deliver_as(text("day%d.csv", day), text("%02d.csv", day));
    await(waits_after(2 * DAYS) && files_in("run/ids") == 1);
    assert_null(strstr(command_ok("ls run/blocks"), "after"));
    stop(job);
    sheaf_ok(PLAIN "%s --out whole", flags);
    sheaf_ok("export run --embeddings kept");
    sheaf_ok("export whole --embeddings all");
    command_ok("diff -r kept all");
    assert_true(4 * g_ascii_strtod(command_ok("sh -c 'cat run/ids/* | wc -c'"), NULL) <
                g_ascii_strtod(command_ok("sh -c 'cat whole/ids/* | wc -c'"), NULL));
}

TEST(what_cannot_go_with_following_is_refused_before_any_data_is_read) {
    static const char *const cases[][2] = {
        {"train.epochs=2", "train.epochs cannot go with data.follow"},
        {"train.early_stopping=2", "train.early_stopping cannot go with data.follow"},
        {"data.valid_fraction=0.1", "data.valid_fraction cannot go with data.follow"},
        {"data.valid_last=0.1", "data.valid_last cannot go with data.follow"},
        {"cluster.consistency=async", "cluster.consistency cannot go with data.follow"},
        {"cluster.consistency=bounded", "cluster.consistency cannot go with data.follow"},
        {"optimizer.schedule.type=cosine", "needs the schedule's `steps`"},
        {"data.train=-", "data.train is a pipe"},
        {"data.train=absent/*.csv", "needs a folder to follow"},
        {"data.numeric_transform=standardize", "data.train has no rows yet"},
    };
    write_days(1, 10);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_exit(sheaf(FOLLOW "--set '%s'", cases[i][0]), 2, cases[i][1]);
    assert_false(g_file_test("run", G_FILE_TEST_EXISTS));
}

TEST_MAIN(CASE(files_that_come_give_the_bits_of_one_run_however_it_is_split),
          CASE(kills_of_any_process_change_no_bit),
          CASE(a_resume_goes_on_within_a_file_and_keeps_the_order_of_arrival),
          CASE(rows_of_a_file_that_has_gone_are_reported),
          CASE(a_damaged_checkpoint_has_the_files_since_the_one_before_read_again),
          CASE(a_bad_file_is_set_aside_until_it_is_mended),
          CASE(an_idle_job_saves_by_the_clock_and_is_not_taken_for_hung),
          CASE(a_job_may_be_stopped_before_any_file_comes),
          CASE(progressive_metrics_are_those_of_the_model_before_the_rows),
          CASE(rows_and_the_text_of_ids_go_once_they_are_of_no_use),
          CASE(what_cannot_go_with_following_is_refused_before_any_data_is_read))
