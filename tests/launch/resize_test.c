/* A job changes its size while it runs, and outlives its coordinator. */
#include <signal.h>

#include "tests/support/days.h"

#define JOB                                                                                        \
    "job.yaml --workers 2 --servers 4 --set model.dropout=0.1 --set train.epochs=1000000 "         \
    "--set runtime.threads=1 "

static process *start_job(const char *flags) {
    write_click_job(3000);
    process *job = start("train " JOB "%s", flags);
    await(steps_logged("run") > 60);
    return job;
}

static bool has_size(int workers, int servers) {
    json_t *now = run_status();
    return trains_after(0) && number(now, "workers") == workers &&
           number(now, "servers") == servers;
}

static double share_moved(const char *said) {
    char *end = NULL;
    double moved = g_ascii_strtod(strchr(said, ';') + 1, &end);
    return moved / g_ascii_strtod(end + strlen(" of "), NULL);
}

TEST(other_servers_change_no_bit_and_take_only_their_share_of_the_rows) {
    const char *flags = "--set data.valid_fraction=0.1 --set train.incremental=true "
                        "--set 'tables={admit_after: 2, evict_after: 500, memory: 100kB}'";
    process *job = start_job(flags);
    GPid kept = pid_of("run", "server", 1);
    assert_close(share_moved(sheaf_ok("resize run --servers 5")), 0.2, 0.05);
    assert_true(has_size(2, 5) && pid_of("run", "server", 4));
    sheaf_ok("resize run --servers 2");
    assert_int_equal(pid_of("run", "server", 1), kept);
    assert_exit(sheaf("resize run --servers 5000"), 2, "at most 4096 servers");
    sheaf_ok("stop run");
    assert_exit(finish(job), 0, "Going on with 2 workers and 2 servers");
    assert_int_equal(summary("run", "recoveries") + summary("run", "steps_repeated"), 0);
    assert_as_if_undisturbed(text("train " JOB "%s", flags));
}

TEST(other_workers_change_only_the_order_of_sums) {
    const char *flags = "--set 'optimizer={type: sgd, lr: 0.01}' --set cluster.replication=2";
    process *job = start_job(flags);
    sheaf_ok("resize run --workers 3");
    sheaf_ok("resize run --workers 1 --servers 2");
    assert_exit(sheaf("resize run --servers 1"), 2, "each copy needs a server");
    int steps = steps_logged("run");
    await(steps_logged("run") > steps + 50);
    sheaf_ok("stop run");
    assert_exit(finish(job), 0, "");
    sheaf_ok("train " JOB "%s --out calm --set train.steps=%.0f", flags, summary("run", "steps"));
    assert_close(largest_gap(losses_of("run"), losses_of("calm")), 0, 1e-4);
}

TEST(a_job_that_waits_for_files_is_resized_and_keeps_its_copies) {
    const char *job = "train job.yaml --workers 2 --servers 2 --set train.shuffle=false";
    write_days(3, 500);
    deliver_day(0);
    process *following = start("%s --set data.train=inbox --set data.follow=true "
                               "--set cluster.replication=2",
                               job);
    await(waits_after(10));
    sheaf_ok("resize run --servers 3");
    kill(pid_of("run", "server", 0), SIGKILL);
    await(trains_after(1));
    deliver_day(1);
    await(waits_after(20) && number(run_status(), "copies") == 2);
    kill(pid_of("run", "server", 1), SIGKILL);
    deliver_day(2);
    await(waits_after(30));
    sheaf_ok("stop run");
    assert_exit(finish(following), 0, "");
    assert_int_equal(summary("run", "steps_repeated"), 0);
    sheaf_ok("%s --out whole", job);
    assert_same_model("run", "whole");
}

TEST(a_job_of_one_process_or_with_a_placement_says_why_it_cannot_be_resized) {
    static const char *const cases[][2] = {
        {"--workers 1 --servers 0", "a job of one process cannot be resized"},
        {"--set 'cluster.placement={hidden0: \"worker:1\"}'",
         "cluster.placement cannot be resized"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        process *job = start_job(cases[i][0]);
        assert_exit(sheaf("resize run --servers 2"), 2, cases[i][1]);
        sheaf_ok("stop run");
        assert_exit(finish(job), 0, "");
        command_ok("rm -r run");
    }
    assert_exit(sheaf("resize run --servers 2"), 2, "no job is running");
    assert_exit(sheaf("resize run"), 2, "needs --workers or --servers");
}

TEST(nodes_leave_come_back_and_are_added_while_the_job_goes_on) {
    enum { COORDINATOR, SERVER = 3, NODES = 6 };
    static const char *const roles[] = {"coordinator",     "worker",          "worker",
                                        "server --rank 0", "server --rank 1", "server"};
    write_click_job(1000);
    const char *node = text("node " JOB "--servers 2 --set cluster.on_term=leave "
                            "--coordinator localhost:%d --role",
                            free_port());
    process *nodes[NODES];
    for (int i = 0; i < NODES - 1; i++) nodes[i] = start("%s %s", node, roles[i]);
    await(steps_logged("run") > 3);
    kill(nodes[SERVER]->pid, SIGTERM);
    assert_exit(finish(nodes[SERVER]), 128 + SIGTERM, "");
    await(has_size(2, 1));
    nodes[SERVER] = start("%s %s", node, roles[SERVER]);
    await(has_size(2, 2));

    nodes[NODES - 1] = start("%s server", node);
    await(strstr(get_file(nodes[NODES - 1]->err), "waits for `sheaf resize`"));
    sheaf_ok("resize run --servers 3");
    kill(pid_of("run", "coordinator", 0), SIGKILL);
    await(trains_after(1) && has_size(2, 3));
    sheaf_ok("resize run --servers 2");
    kill(nodes[COORDINATOR]->pid, SIGTERM);
    int released = 0;
    for (int i = 0; i < NODES; i++) released += !finish(nodes[i])->status;
    assert_int_equal(released, 1);
    assert_exit(nodes[COORDINATOR], 128 + SIGTERM, "the coordinator was killed");
    assert_as_if_undisturbed("train " JOB);
}

TEST(the_last_server_cannot_leave_and_a_resize_waits_only_so_long_for_nodes) {
    static const char *const roles[] = {"coordinator", "worker", "server"};
    write_click_job(1000);
    const char *node = text("node " JOB "--workers 1 --servers 1 --set cluster.on_term=leave "
                            "--set cluster.join_timeout=4 --coordinator localhost:%d --role",
                            free_port());
    process *nodes[3];
    for (int i = 0; i < 3; i++) nodes[i] = start("%s %s", node, roles[i]);
    await(steps_logged("run") > 3);
    process *spare = start("%s worker", node);
    assert_exit(sheaf("resize run --servers 2"), 1, "1 more server nodes, which did not come");
    assert_exit(finish(spare), 2, "the job has all its workers, and was not resized");
    kill(nodes[2]->pid, SIGTERM);
    for (int i = 0; i < 3; i++) assert_exit(finish(nodes[i]), 128 + SIGTERM, "");
    assert_true(summary("run", "steps") > 3);
}

TEST(a_lost_coordinator_is_started_again_as_often_as_the_job_allows) {
    process *job = start_job("--set cluster.max_restarts=1");
    sheaf_ok("checkpoint run");
    double saved = number(run_status(), "checkpoint");
    await(number(run_status(), "step") > saved + 10);
    GPid first = pid_of("run", "coordinator", 0);
    kill(first, SIGKILL);
    await(trains_after(1));
    assert_int_not_equal(pid_of("run", "coordinator", 0), first);
    sheaf_ok("stop run");
    assert_exit(finish(job), 0, text("going on after step %.0f, the last checkpoint", saved));
    assert_true(summary("run", "steps_repeated") > 10);
    assert_as_if_undisturbed("train " JOB);

    int logged = steps_logged("run");
    job = start("train " JOB "--resume --set cluster.max_restarts=0");
    await(steps_logged("run") > logged);
    kill(pid_of("run", "coordinator", 0), SIGKILL);
    assert_exit(finish(job), 1, "sheaf: the coordinator was killed by signal 9");
    await(survivors_of("run") == 0);
}

TEST_MAIN(CASE(other_servers_change_no_bit_and_take_only_their_share_of_the_rows),
          CASE(other_workers_change_only_the_order_of_sums),
          CASE(a_job_that_waits_for_files_is_resized_and_keeps_its_copies),
          CASE(a_job_of_one_process_or_with_a_placement_says_why_it_cannot_be_resized),
          CASE(nodes_leave_come_back_and_are_added_while_the_job_goes_on),
          CASE(the_last_server_cannot_leave_and_a_resize_waits_only_so_long_for_nodes),
          CASE(a_lost_coordinator_is_started_again_as_often_as_the_job_allows))
