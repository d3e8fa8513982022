/* The coordinator's side of the control plane, called over gRPC. */
#include <sys/stat.h>

#include "rpc/control_client.h"
#include "rpc/frame.h"
#include "tests/support/program.h"

#define ENDLESS "job.yaml --workers 2 --servers 1 --set train.epochs=1000000"

static sheaf_control_client *client_of(const char *secret, bool encrypt) {
    const char *address = json_string_value(json_at(read_json("run/cluster.json"), "coordinator"));
    return keep(sheaf_control_client_new(address, &(sheaf_access){secret, encrypt}),
                sheaf_control_client_free);
}

static const void *call(sheaf_control_client *client, const char *method, const void *request) {
    return keep(must(sheaf_control_call(client, method, request, 30, &error)), sheaf_message_free);
}

TEST(a_running_job_reports_refuses_strangers_and_stops) {
    write_click_job(1000);
    process *job = start("train " ENDLESS);
    await(steps_logged("run") > 3);
    sheaf_control_client *client = client_of(get_file("run/token"), false);
    const Sheaf__StatusReply *status =
        call(client, "Status", &(Sheaf__StatusRequest)SHEAF__STATUS_REQUEST__INIT);
    assert_string_equal(status->state, "training");
    assert_true(status->step > 3 && status->workers == 2 && status->servers == 1);

    Sheaf__StopRequest stop = SHEAF__STOP_REQUEST__INIT;
    Sheaf__WatchRequest watch = SHEAF__WATCH_REQUEST__INIT;
    Sheaf__JoinRequest join = SHEAF__JOIN_REQUEST__INIT;
    watch.protocol = SHEAF_PROTOCOL + 1;
    assert_fails(sheaf_control_call(client_of("guess", false), "Stop", &stop.base, 30, &error),
                 "the secret is not this job's");
    assert_fails(sheaf_control_call(client, "Watch", &watch.base, 30, &error), "protocol version");
    assert_fails(sheaf_control_call(client, "Join", &join.base, 30, &error), "has that place");
    const char *node = "node " ENDLESS " --role server";
    assert_exit(sheaf("%s --set optimizer.lr=0.3", node), 2, "its job differs");
    assert_exit(sheaf("%s --rank 0", node), 2, "server:0 is already running");
    assert_exit(finish(start_with("SHEAF_TOKEN=guess", "%s", node)), 2,
                "the secret is not this job's");

    call(client, "Stop", &stop);
    assert_contains(assert_exit(finish(job), 0, "")->out, "Stopped after");
    assert_true(summary("run", "steps") >= (double)status->step);
    assert_int_equal(summary("run", "recoveries"), 0);
}

static void assert_unseen(const char *secret) {
    json_t *processes = json_at(read_json("run/cluster.json"), "processes");
    for (size_t i = 0; i < json_array_size(processes); i++) {
        char *words = command_ok("xargs -0 -a /proc/%.0f/cmdline",
                                 number(json_array_get(processes, i), "pid"));
        assert_true(strstr(words, "sheaf") && !strstr(words, secret));
    }
    assert_exit(finish(start_command("grep -rF '%s' run --exclude=token --exclude-dir=checkpoints",
                                     secret)),
                1, "");
}

TEST(a_secret_is_made_for_its_owner_alone_and_is_shown_nowhere) {
    write_click_job(1000);
    process *job = start("train " ENDLESS);
    await(steps_logged("run") > 3);
    char *secret = get_file("run/token");
    struct stat file;
    assert_true(strlen(secret) >= 32 && !stat("run/token", &file) && !(file.st_mode & 077));
    assert_unseen(secret);
    sheaf_ok("stop run");
    assert_null(strstr(assert_exit(finish(job), 0, "")->err, secret));
    assert_false(g_file_test("run/token", G_FILE_TEST_EXISTS));
}

TEST(an_encrypted_job_with_a_given_secret_gives_the_same_bits) {
    write_click_job(1000);
    put_file("secret", "open sesame\r\n");
    process *job =
        start_with("SHEAF_TOKEN_FILE=secret", "train " ENDLESS " --set cluster.encrypt=true");
    await(steps_logged("run") > 3);
    assert_unseen("sesame");
    assert_exit(sheaf("status run"), 2, "set SHEAF_TOKEN");
    Sheaf__StopRequest stop = SHEAF__STOP_REQUEST__INIT;
    assert_fails(
        sheaf_control_call(client_of("open sesame", false), "Stop", &stop.base, 0.5, &error),
        "the job is encrypted");
    assert_fails(sheaf_control_call(client_of("guess", true), "Stop", &stop.base, 0.5, &error),
                 "the secret is not this job's");
    assert_exit(finish(start_with("SHEAF_TOKEN=guess", "status run")), 2,
                "the secret is not this job's");
    assert_exit(finish(start_with("SHEAF_TOKEN=guess",
                                  "node " ENDLESS " --role server --set cluster.encrypt=true")),
                2, "the secret is not this job's");
    assert_exit(finish(start_with("'SHEAF_TOKEN=open sesame'", "stop run")), 0, "");
    assert_exit(finish(job), 0, "");
    sheaf_ok("train " ENDLESS " --out plain --set train.steps=%.0f", summary("run", "steps"));
    assert_same_run("run", "plain");
}

TEST(checkpoints_come_by_the_clock) {
    write_click_job(1000);
    process *job = start("train " ENDLESS " --set train.checkpoint_every=50ms");
    await(steps_logged("run") > 3);
    await_within(20, number(parse_json(sheaf_ok("status run")), "checkpoint") > 0);
    assert_contains(get_file("run/job.json"), "\"0.05s\"");
    sheaf_ok("stop run");
    assert_exit(finish(job), 0, "");
}

/* A job closes its port and withdraws its secret before it lets go of its folder. */
TEST(status_waits_out_the_moment_in_which_a_job_ends) {
    write_click_job(1000);
    sheaf_ok("train " ENDLESS " --set train.steps=3");
    process *ending = start_command("flock run sh -c 'touch held; sleep 0.5'");
    await(g_file_test("held", G_FILE_TEST_EXISTS));
    assert_contains(sheaf_ok("status run"), "\"ended\"");
    assert_exit(finish(ending), 0, "");
}

TEST_MAIN(CASE(a_running_job_reports_refuses_strangers_and_stops),
          CASE(a_secret_is_made_for_its_owner_alone_and_is_shown_nowhere),
          CASE(an_encrypted_job_with_a_given_secret_gives_the_same_bits),
          CASE(checkpoints_come_by_the_clock),
          CASE(status_waits_out_the_moment_in_which_a_job_ends))
