/* A job never hangs, and no process outlives it. */
#include <signal.h>
#include <stdio.h>

#include "tests/support/program.h"

static process *start_endless(const char *run, const char *flags) {
    write_click_job(1000);
    process *job = start("train job.yaml --out %s --set train.epochs=1000000 %s", run, flags);
    await(steps_logged(run) > 3);
    return job;
}

#define CLUSTER "--workers 2 --servers 2 --set cluster.max_restarts=0"

TEST(a_killed_process_ends_the_job_and_is_named) {
    static const char *const roles[] = {"worker", "server"};
    for (int i = 0; i < 4; i++) {
        char *run = text("run%d", i);
        process *job = start_endless(run, CLUSTER);
        kill(pid_of(run, roles[i / 2], i % 2), SIGKILL);
        assert_exit(finish_within(job, 10), 1,
                    text("%s:%d was killed by signal 9", roles[i / 2], i % 2));
        assert_int_equal(survivors_of(run), 0);
    }
}

TEST(a_frozen_process_ends_the_job_and_is_named) {
    process *job = start_endless("run", CLUSTER " --set cluster.peer_timeout=3");
    kill(pid_of("run", "server", 1), SIGSTOP);
    assert_exit(finish_within(job, 30), 1, "server:1 has been silent");
    assert_int_equal(survivors_of("run"), 0);
}

TEST(every_process_goes_when_the_launcher_is_killed) {
    process *job = start_endless("run", CLUSTER);
    assert_int_equal(survivors_of("run"), 5);
    kill(job->pid, SIGKILL);
    finish(job);
    await_within(10, survivors_of("run") == 0);
}

TEST(a_signal_saves_the_model_of_a_whole_step) {
    static const struct {
        int number;
        const char *layout;
    } stops[] = {{SIGINT, "--workers 2 --servers 2"}, {SIGTERM, "--workers 1"}};
    for (int i = 0; i < 2; i++) {
        char *run = text("run%d", i);
        process *job = start_endless(run, stops[i].layout);
        kill(job->pid, stops[i].number);
        assert_exit(finish(job), 128 + stops[i].number, "");
        assert_int_equal(survivors_of(run), 0);
        sheaf_ok(
            "train job.yaml --out again%d %s --set train.epochs=1000000 --set train.steps=%.0f", i,
            stops[i].layout, summary(run, "steps"));
        assert_true(g_str_equal(sheaf_ok("predict %s clicks.csv", run),
                                sheaf_ok("predict again%d clicks.csv", i)));
    }
}

TEST(a_running_jobs_folder_is_refused_and_two_jobs_share_a_machine) {
    start_endless("run", CLUSTER);
    assert_exit(sheaf("train job.yaml --out run"), 2, "in use by a running job");
    sheaf_ok("train job.yaml --out other " CLUSTER);
    assert_int_equal(survivors_of("run"), 5);
}

static bool owns_socket(GPid pid, const char *inode) {
    g_autoptr(GDir) descriptors = g_dir_open(text("/proc/%d/fd", pid), 0, NULL);
    for (const char *name; (name = g_dir_read_name(descriptors));) {
        g_autofree char *target = g_file_read_link(text("/proc/%d/fd/%s", pid, name), NULL);
        if (!g_strcmp0(target, text("socket:[%s]", inode))) return true;
    }
    return false;
}

/* Counts its listening sockets, each of which must be on 127.0.0.1. */
static int listeners_of(GPid pid) {
    char *table =
        text("%s%s", get_file("/proc/net/tcp"),
             g_file_test("/proc/net/tcp6", G_FILE_TEST_EXISTS) ? get_file("/proc/net/tcp6") : "");
    int count = 0;
    for (GStrv line = keep(g_strsplit(table, "\n", 0), g_strfreev); *line; line++) {
        char address[64], inode[32];
        if (sscanf(*line, "%*s %63s %*s 0A %*s %*s %*s %*s %*s %31s", address, inode) != 2 ||
            !owns_socket(pid, inode))
            continue;
        assert_contains(address, "0100007F:");
        count++;
    }
    return count;
}

TEST(a_local_job_listens_on_loopback_alone) {
    process *alone = start_endless("alone", "");
    assert_int_equal(listeners_of(alone->pid), 0);
    process *job = start_endless("run", CLUSTER);
    assert_true(listeners_of(job->pid) && listeners_of(pid_of("run", "server", 0)) &&
                listeners_of(pid_of("run", "worker", 1)));
}

TEST_MAIN(CASE(a_killed_process_ends_the_job_and_is_named),
          CASE(a_frozen_process_ends_the_job_and_is_named),
          CASE(every_process_goes_when_the_launcher_is_killed),
          CASE(a_signal_saves_the_model_of_a_whole_step),
          CASE(a_running_jobs_folder_is_refused_and_two_jobs_share_a_machine),
          CASE(a_local_job_listens_on_loopback_alone))
