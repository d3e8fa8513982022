/* tables.memory and tables.precision, in whole jobs. */
#include "tests/support/program.h"

#define JOB "train job.yaml --set model.embedding_dim=40 --set train.epochs=2 "
#define SPILLING "--set tables.memory=100kB --set tables.spill_dir=cold "
#define BF16 "--set tables.precision=bf16 "

TEST(spilling_changes_no_bit) {
    write_click_job(3000);
    sheaf_ok(JOB "--workers 2 --servers 1 --out plain");
    sheaf_ok(JOB SPILLING "--workers 2 --servers 2 --set train.checkpoint_every=7 "
                          "--set train.incremental=true --set train.steps=70");
    assert_true(summary("run", "servers.0.rows") * 82 * 4 > 2 * 100000);
    sheaf_ok(JOB SPILLING "--workers 2 --servers 3 --resume");
    assert_same_run("run", "plain");
    assert_string_equal(command_ok("ls -A cold"), "");
}

TEST(a_disk_without_room_ends_the_job_and_spares_its_checkpoint) {
    write_click_job(6000);
    sheaf_ok(JOB SPILLING "--set train.steps=2");
    char *before = sheaf_ok("predict run clicks.csv");
    process *job = start_command("unshare -Urm sh -c 'mount -t tmpfs -o size=64k none cold && "
                                 "exec \"$0\" " JOB SPILLING "--servers 1 --resume' '%s'",
                                 build_path("sheaf"));
    if (strstr(finish(job)->err, "unshare") || strstr(job->err, "mount")) skip();
    assert_exit(job, 1, "/cold (tables.spill_dir): No space left on device");
    assert_string_equal(sheaf_ok("predict run clicks.csv"), before);
    assert_exit(sheaf(JOB "--set tables.memory=1MB --set tables.spill_dir=clicks.csv --resume"), 1,
                "clicks.csv (tables.spill_dir)");
    assert_exit(sheaf(JOB "--set tables.memory=64"), 2, "a size of at least 100");
    assert_exit(sheaf(JOB "--set tables.memory=lots"), 2, "a size like 512MB or 64GB");
}

/* A page that is cut off the file faults as one that the disk cannot read does. */
TEST(a_disk_that_fails_is_named) {
    write_click_job(3000);
    process *job = start(JOB SPILLING "--servers 1 --set train.epochs=100000");
    await(steps_logged("run") > 100);
    finish(start_command("find /proc/%d/fd -lname '*/cold/sheaf-rows-*' -exec truncate -s 0 {} +",
                         pid_of("run", "server", 0)));
    assert_exit(finish(job), 1, "/cold (tables.spill_dir): its disk has failed or is full");
}

static double shard_bytes(const char *run) {
    return g_ascii_strtod(command_ok("sh -c 'cat %s/checkpoints/*120/*.safetensors | wc -c'", run),
                          NULL);
}

TEST(rows_in_bf16_have_the_same_bits_on_any_servers_and_after_a_resume) {
    write_click_job(3000);
    sheaf_ok(JOB BF16 "--out alone");
    sheaf_ok(JOB BF16 SPILLING "--servers 2 --set train.steps=33");
    sheaf_ok(JOB BF16 "--servers 3 --resume --set train.incremental=true");
    assert_same_run("run", "alone");
    sheaf_ok(JOB "--out exact");
    double gap = largest_gap(losses_of("alone"), losses_of("exact"));
    assert_true(gap > 0 && gap < 0.01);
    assert_true(shard_bytes("alone") < 0.55 * shard_bytes("exact"));

    sheaf_ok(JOB
             "--resume --set train.incremental=true --set train.steps=121 --set train.epochs=3");
    sheaf_ok(JOB "--resume --set train.steps=121 --set train.epochs=3 --out alone");
    assert_same_run("run", "alone");
}

TEST(a_stored_run_in_bf16_predicts_as_it_did) {
    const char *folder = source_path("tests/fixtures/index-format-2");
    series found = predictions_in(sheaf_ok("predict '%s/run' '%s/rows.csv'", folder, folder));
    series expected = predictions_in(get_file(text("%s/predictions.csv", folder)));
    assert_close(largest_gap(found, expected), 0, 1e-6);
}

TEST_MAIN(CASE(spilling_changes_no_bit),
          CASE(a_disk_without_room_ends_the_job_and_spares_its_checkpoint),
          CASE(a_disk_that_fails_is_named),
          CASE(rows_in_bf16_have_the_same_bits_on_any_servers_and_after_a_resume),
          CASE(a_stored_run_in_bf16_predicts_as_it_did))
