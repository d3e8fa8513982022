/* A job never hangs, and no process outlives it. */
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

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

/* The first child of `parent` whose command line has `word`, or 0. */
static GPid child_with(GPid parent, const char *word) {
    g_autofree char *tasks = g_strdup_printf("/proc/%d/task", parent);
    g_autoptr(GDir) threads = g_dir_open(tasks, 0, NULL);
    for (const char *name; threads && (name = g_dir_read_name(threads));) {
        g_autofree char *list = g_strdup_printf("%s/%s/children", tasks, name);
        g_autofree char *children = NULL;
        if (!g_file_get_contents(list, &children, NULL, NULL) || !atoi(children)) continue;
        g_autofree char *path = g_strdup_printf("/proc/%d/cmdline", atoi(children));
        g_autofree char *words = NULL;
        size_t size = 0;
        if (g_file_get_contents(path, &words, &size, NULL) &&
            memmem(words, size, word, strlen(word) + 1))
            return atoi(children);
    }
    return 0;
}

TEST(a_process_that_freezes_before_its_first_call_is_replaced) {
    if (!g_file_test("/proc/thread-self/children", G_FILE_TEST_EXISTS)) skip();
    write_click_job(200);
    process *job = start("train job.yaml --workers 2 --servers 2 --set cluster.peer_timeout=3");
    GPid child = 0;
    GPid coordinator = 0;
    await((coordinator = child_with(job->pid, "train")));
    for (double until = g_get_monotonic_time() + 60e6;
         !(child = child_with(coordinator, "member"));)
        assert_true(g_get_monotonic_time() < until);
    kill(child, SIGSTOP);
    assert_exit(finish_within(job, 60), 0, "has been silent");
}

/* A pipe that nobody reads stands in for storage that does not answer. */
TEST(a_wait_for_storage_ends_with_the_name_of_the_file) {
    static const char *const cases[][3] = {{"0", "metrics.jsonl", "worker:0 on"},
                                           {"1", "metrics.jsonl", "the coordinator on"},
                                           {"1", "logs/server-0.log", "the coordinator on"}};
    write_click_job(200);
    process *jobs[3];
    for (int i = 0; i < 3; i++) {
        char *job = text("train job.yaml --out run%d --servers %s", i, cases[i][0]);
        char *path = text("run%d/%s", i, cases[i][1]);
        sheaf_ok("%s", job);
        assert_false(remove(path) || mkfifo(path, 0600));
        jobs[i] = start("%s --resume --set train.epochs=2 --set cluster.peer_timeout=2", job);
    }
    for (int i = 0; i < 3; i++) {
        assert_exit(finish_within(jobs[i], 60), 1,
                    text("%s, whose storage does not answer", cases[i][1]));
        assert_contains(jobs[i]->err, cases[i][2]);
    }
}

TEST(too_few_open_files_are_named_and_a_soft_limit_is_raised) {
    write_click_job(200);
    char *job = text("'%s' train job.yaml --workers 8 --servers 2", build_path("sheaf"));
    assert_exit(finish(start_command("prlimit --nofile=40:40 %s", job)), 1,
                "needs 56 open files, but its limit is 40");
    command_ok("prlimit --nofile=24:56 %s", job);
}

/* What it leaves while reading is known for its own, so the job can be started again. */
TEST(a_containers_first_process_ends_on_a_signal_before_it_trains) {
    if (!g_file_test("/proc/thread-self/children", G_FILE_TEST_EXISTS) ||
        finish(start_command("unshare -Urpf true"))->status)
        skip();
    write_click_job(200000);
    GString *files = g_string_new("clicks.csv");
    for (int i = 0; i < 500; i++) g_string_append(files, ",clicks.csv");
    process *job = start_command("unshare -Urpf --kill-child '%s' train job.yaml --set "
                                 "train.epochs=99 --set data.train=[%s]",
                                 build_path("sheaf"), keep(g_string_free(files, false), g_free));
    await(g_file_test("run/blocks", G_FILE_TEST_EXISTS));
    kill(child_with(job->pid, "train") ?: job->pid, SIGTERM);
    assert_exit(finish_within(job, 60), 128 + SIGTERM, "");
    assert_false(g_file_test("run/job.json", G_FILE_TEST_EXISTS));
    sheaf_ok("train job.yaml --set train.steps=1");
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
    assert_int_equal(listeners_of(job->pid), 0);
    assert_true(listeners_of(pid_of("run", "coordinator", 0)) &&
                listeners_of(pid_of("run", "server", 0)) &&
                listeners_of(pid_of("run", "worker", 1)));
}

TEST_MAIN(CASE(a_killed_process_ends_the_job_and_is_named),
          CASE(a_frozen_process_ends_the_job_and_is_named),
          CASE(every_process_goes_when_the_launcher_is_killed),
          CASE(a_signal_saves_the_model_of_a_whole_step),
          CASE(a_running_jobs_folder_is_refused_and_two_jobs_share_a_machine),
          CASE(a_process_that_freezes_before_its_first_call_is_replaced),
          CASE(a_wait_for_storage_ends_with_the_name_of_the_file),
          CASE(too_few_open_files_are_named_and_a_soft_limit_is_raised),
          CASE(a_containers_first_process_ends_on_a_signal_before_it_trains),
          CASE(a_local_job_listens_on_loopback_alone))
