/* Checkpoints, and going on from them. */
#include <glob.h>
#include <signal.h>
#include <stdio.h>

#include "tests/support/program.h"

#define ADAM "--set 'optimizer={type: adam, lr: 0.01}' --set model.dropout=0.1 --set train.epochs=2"

static int checkpoints_in(const char *run) {
    glob_t found = {0};
    glob(text("%s/checkpoints/step-*/manifest.json", run), 0, NULL, &found);
    int count = (int)found.gl_pathc;
    globfree(&found);
    return count;
}

TEST(resuming_on_other_servers_or_in_another_mode_changes_no_bit) {
    static const char *const layouts[][2] = {
        {"", "--servers 3"},
        {"--servers 2", ""},
        {"--workers 2 --servers 3", "--workers 2 --servers 2"},
        {"--workers 3 --servers 0 --set cluster.stages=3",
         "--servers 2 --set cluster.cache_rows=200"},
        {"--servers 2 --set cluster.cache_rows=200",
         "--workers 2 --set 'cluster.placement={embedding: \"worker:1\"}'"}};
    write_click_job(1230);
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
        sheaf_ok("train job.yaml " ADAM " %s --out whole%zu", layouts[i][1], i);
        sheaf_ok("train job.yaml " ADAM " %s --out parts%zu --set train.steps=17 --resume",
                 layouts[i][0], i);
        sheaf_ok("train job.yaml " ADAM " %s --out parts%zu --resume", layouts[i][1], i);
        assert_same_run(text("parts%zu", i), text("whole%zu", i));
    }
}

TEST(resuming_on_other_workers_matches_an_unbroken_run) {
    write_click_job(1230);
    int agreeing = 0;
    for (int seed = 1; seed <= 3; seed++) {
        char *job = text("train job.yaml --set train.epochs=2 --set train.seed=%d", seed);
        sheaf_ok("%s --out whole%d", job, seed);
        sheaf_ok("%s --out parts%d --workers 2 --servers 3 --set train.steps=20", job, seed);
        sheaf_ok("%s --out parts%d --workers 3 --servers 1 --resume", job, seed);
        agreeing +=
            largest_gap(losses_of(text("whole%d", seed)), losses_of(text("parts%d", seed))) < 1e-4;
    }
    assert_true(agreeing >= 2);
}

TEST(a_job_killed_at_a_random_moment_resumes_to_the_same_bits) {
    static const char *const victims[] = {"coordinator", "server", "worker"};
    const char *job = "train job.yaml --workers 2 --servers 2 --set train.checkpoint_every=9 --set "
                      "cluster.max_restarts=0 --set train.epochs=";
    write_click_job(1000);
    for (int i = 0; i < 3; i++) {
        char *run = text("run%d", i);
        process *doomed = start("%s100000 --out %s", job, run);
        await(checkpoints_in(run) > 0);
        g_usleep((gulong)random_below(100000));
        kill(pid_of(run, victims[i], 0), SIGKILL);
        assert_int_not_equal(finish(doomed)->status, 0);
        await(survivors_of(run) == 0);
        int epochs = steps_logged(run) / 20 + 2;
        assert_exit(sheaf("%s%d --out %s --resume", job, epochs, run), 0, "Resuming after step");
        sheaf_ok("%s%d --out whole%d", job, epochs, i);
        assert_same_run(run, text("whole%d", i));
        assert_int_equal(checkpoints_in(run), 2);
    }
}

TEST(a_damaged_shard_is_named_and_the_checkpoint_before_is_used) {
    const char *job =
        "train job.yaml --servers 2 --set train.checkpoint_every=5 --set train.keep_checkpoints=3";
    write_click_job(1000);
    sheaf_ok("%s", job);
    sheaf_ok("%s --out whole", job);
    assert_int_equal(checkpoints_in("run"), 3);
    put_file("run/checkpoints/step-000000000020/shard-1.safetensors", "cut");
    assert_exit(sheaf("predict run clicks.csv"), 0,
                "step-000000000020/shard-1.safetensors: the file is damaged");
    assert_contains(assert_exit(sheaf("%s --resume", job), 0, "shard-1.safetensors")->err,
                    "Resuming after step 15");
    assert_same_run("run", "whole");
}

/* A limit on file size stands in for the disk. The tables outgrow it as training goes on. */
TEST(a_full_disk_fails_clearly_and_keeps_the_last_checkpoint) {
    write_click_job(2000);
    char *job = text("'%s' train job.yaml --servers 1 --set model.embedding_dim=128 --set "
                     "train.checkpoint_every=2",
                     build_path("sheaf"));
    command_ok("%s --set train.steps=2", job);
    assert_exit(finish(start_command("prlimit --fsize=1000000 %s --resume", job)), 1,
                "shard-0.safetensors: File too large");
    assert_true(checkpoints_in("run") > 0);
    assert_exit(finish(start_command("%s --resume", job)), 0, "Resuming after step");
}

TEST(resume_refuses_another_job_and_leaves_a_finished_run_alone) {
    write_click_job(200);
    sheaf_ok("train job.yaml");
    char *before = get_file("run/summary.json");
    assert_exit(sheaf("train job.yaml --resume --set train.batch=7"), 2,
                "train.batch is 7, but to resume run it must stay 50");
    assert_exit(sheaf("train job.yaml --resume"), 0, "raise train.epochs");
    write_click_job(300);
    assert_exit(sheaf("train job.yaml --resume"), 2,
                "has 300 rows, but the run was trained on 200");
    assert_string_equal(get_file("run/summary.json"), before);
}

TEST(other_rows_of_the_same_number_are_never_taken_silently) {
    const char *job = "train job.yaml --resume --set data.numeric_transform=standardize";
    write_click_job(200);
    sheaf_ok("%s", job);
    json_t *means =
        json_at(read_json("run/checkpoints/step-000000000004/manifest.json"), "details.means");
    command_ok("sed -i 's/$/\\r/' clicks.csv");
    assert_null(strstr(assert_exit(sheaf("%s --set train.epochs=2", job), 0, "")->err, "changed"));
    put_file("clicks.csv", command_ok("'%s' 200 2", build_path("examples/generate_clicks")));
    assert_exit(sheaf("%s --set train.epochs=2", job), 2, "data.train has changed");
    assert_exit(sheaf("%s --set train.epochs=3", job), 0, "warning: data.train has changed");
    assert_true(
        json_equal(means, json_at(read_json("run/checkpoints/step-000000000012/manifest.json"),
                                  "details.means")));
}

/* The weights that this rate gives are finite, but the model's outputs are not. */
TEST(a_model_that_has_diverged_replaces_no_sound_one) {
    static const char *const endings[] = {"--set train.checkpoint_every=1", "--set train.steps=5"};
    write_click_job(200);
    for (int i = 0; i < 4; i++) {
        char *job = text("train job.yaml --out run%d --servers %d --set optimizer=sgd --set "
                         "train.keep_checkpoints=1",
                         i, i / 2);
        sheaf_ok("%s", job);
        char *before = sheaf_ok("predict run%d clicks.csv", i);
        assert_exit(sheaf("%s --resume --set train.epochs=2 --set optimizer.lr=1e37 %s", job,
                          endings[i % 2]),
                    1, "not finite at step");
        assert_string_equal(command_ok("ls run%d/checkpoints", i), "step-000000000004\n");
        assert_string_equal(sheaf_ok("predict run%d clicks.csv", i), before);
    }
}

TEST(resuming_completes_a_run_that_lacks_only_its_summary) {
    write_click_job(200);
    for (int servers = 0; servers < 2; servers++) {
        char *job = text("train job.yaml --servers %d --set data.valid_fraction=0.2", servers);
        char *run = text("run%d", servers);
        sheaf_ok("%s --out %s", job, run);
        command_ok("cp -r %s whole%d", run, servers);
        remove(text("%s/summary.json", run));
        sheaf_ok("%s --out %s --resume", job, run);
        assert_same_run(run, text("whole%d", servers));
        assert_close(summary(run, "valid.loss"), summary(text("whole%d", servers), "valid.loss"),
                     0);
        assert_contains(sheaf_ok("status %s", run), "\"ended\"");
    }
}

TEST(several_caches_resume_from_a_checkpoint_to_the_same_bits) {
    const char *job = "train job.yaml --workers 2 --servers 2 --set cluster.cache_rows=150 --set "
                      "train.checkpoint_every=7";
    write_click_job(1000);
    sheaf_ok("%s --out whole", job);
    sheaf_ok("%s --set train.steps=7", job);
    sheaf_ok("%s --resume", job);
    assert_same_run("run", "whole");
}

TEST(a_run_of_format_1_resumes) {
    command_ok("cp -r '%s' old", source_path("tests/fixtures/run-format-1"));
    assert_exit(sheaf("train old/run/job.json --out old/run --resume --set train.epochs=7"), 0,
                "Resuming after step 5");
    assert_int_equal(summary("old/run", "steps"), 7);
}

TEST(a_stored_run_knows_its_rows_and_its_best) {
    command_ok("cp -r '%s' old", source_path("tests/fixtures/run-with-checksums"));
    const char *job = "train old/job.yaml --out old/run --resume";
    assert_null(strstr(assert_exit(sheaf("%s", job), 0, "already trained")->err, "changed"));
    double best = summary("old/run", "best_step");
    process *resumed = assert_exit(sheaf("%s --set train.early_stopping=2", job), 0, "Resuming");
    assert_null(strstr(resumed->err, text("step %.0f  valid", best)));
    assert_int_equal(summary("old/run", "best_step"), best);
    command_ok("sed -i s/oslo/bergen/ old/rows.csv");
    assert_exit(sheaf("%s", job), 2, "data.train has changed");
}

TEST(status_checkpoint_and_stop_reach_a_running_job) {
    write_click_job(1000);
    for (int servers = 0; servers < 2; servers++) {
        char *run = text("run%d", servers);
        process *job =
            start("train job.yaml --out %s --servers %d --set train.epochs=1000000", run, servers);
        await(steps_logged(run) > 3);
        assert_contains(sheaf_ok("checkpoint %s", run), "Saved step");
        json_t *status = parse_json(sheaf_ok("status %s", run));
        assert_string_equal(json_string_value(json_at(status, "state")), "training");
        assert_true(number(status, "checkpoint") > 3 && number(status, "step") > 3);
        assert_int_equal(predictions_in(sheaf_ok("predict %s clicks.csv", run)).count, 1000);
        char *said = sheaf_ok("stop %s", run);
        assert_contains(said, text("saved step %.0f\n", summary(run, "steps")));
        assert_exit(finish(job), 0, "");
        assert_contains(sheaf_ok("status %s", run), "\"ended\"");
        assert_exit(sheaf("stop %s", run), 2, "no job is running");
    }
}

TEST_MAIN(CASE(resuming_on_other_servers_or_in_another_mode_changes_no_bit),
          CASE(resuming_on_other_workers_matches_an_unbroken_run),
          CASE(a_job_killed_at_a_random_moment_resumes_to_the_same_bits),
          CASE(a_damaged_shard_is_named_and_the_checkpoint_before_is_used),
          CASE(a_full_disk_fails_clearly_and_keeps_the_last_checkpoint),
          CASE(resume_refuses_another_job_and_leaves_a_finished_run_alone),
          CASE(other_rows_of_the_same_number_are_never_taken_silently),
          CASE(a_model_that_has_diverged_replaces_no_sound_one),
          CASE(resuming_completes_a_run_that_lacks_only_its_summary),
          CASE(several_caches_resume_from_a_checkpoint_to_the_same_bits),
          CASE(a_run_of_format_1_resumes), CASE(a_stored_run_knows_its_rows_and_its_best),
          CASE(status_checkpoint_and_stop_reach_a_running_job))
