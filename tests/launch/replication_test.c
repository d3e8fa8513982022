/* With copies, a lost server costs no step. */
#include <signal.h>

#include "launch/coordinator/copies.h"
#include "tests/support/running.h"

#define PLAIN                                                                                      \
    "job.yaml --workers 2 --servers 3 --set model.dropout=0.1 --set data.valid_fraction=0.1 "      \
    "--set train.epochs=1000000 --set train.log_every=3 "
#define COPIED PLAIN "--set cluster.replication=2 --set cluster.max_restarts=99 "

static bool has_copies(int count, int recoveries) {
    return trains_after(recoveries) && number(run_status(), "copies") == count;
}

static void kill_servers(const char *flags, int kills) {
    write_click_job(1000);
    process *job = start("train " COPIED "%s", flags);
    await(steps_logged("run") > 3);
    for (int i = 0; i < kills; i++) {
        g_usleep((gulong)random_below(100000));
        kill(pid_of("run", "server", random_below(3)), SIGKILL);
        await(has_copies(2, i + 1));
    }
    sheaf_ok("stop run");
    assert_null(strstr(assert_exit(finish(job), 0, "Recovered")->err, "checkpoint\n"));
    assert_int_equal(summary("run", "recoveries"), kills);
    assert_int_equal(summary("run", "steps_repeated"), 0);
    assert_as_if_undisturbed(text("train " PLAIN "%s", flags));
}

TEST(a_copy_takes_over_at_the_same_step_and_another_is_filled) {
    kill_servers("--set train.checkpoint_every=7 --set train.incremental=true", rounds(6, 50));
}

TEST(copies_keep_counts_ages_and_statistics_too) {
    kill_servers("--set model.batch_norm=true --set cluster.fusion=none --set "
                 "'tables={admit_after: 2, evict_after: 9, precision: bf16, memory: 100kB}'",
                 rounds(4, 20));
}

/* The second server is stopped first, so that it cannot fill a new copy in between. */
TEST(losing_every_copy_goes_back_to_the_checkpoint) {
    write_click_job(1000);
    process *job = start("train " COPIED);
    await(steps_logged("run") > 3);
    sheaf_ok("checkpoint run");
    int logged = steps_logged("run");
    await(steps_logged("run") > logged + 3);
    GPid second = pid_of("run", "server", 1);
    kill(second, SIGSTOP);
    kill(pid_of("run", "server", 0), SIGKILL);
    kill(second, SIGKILL);
    await(has_copies(2, 2));
    sheaf_ok("stop run");
    assert_exit(finish(job), 0, "the last checkpoint");
    assert_true(summary("run", "steps_repeated") > 0);
    assert_as_if_undisturbed("train " PLAIN);
}

TEST(the_job_goes_on_without_a_servers_node_until_another_comes) {
    static const char *const roles[] = {"coordinator", "worker", "worker",
                                        "server",      "server", "server"};
    write_click_job(1000);
    const char *node = text("node " COPIED "--set cluster.peer_timeout=4 --coordinator "
                            "localhost:%d --role",
                            free_port());
    process *nodes[G_N_ELEMENTS(roles)];
    for (size_t i = 0; i < G_N_ELEMENTS(roles); i++) nodes[i] = start("%s %s", node, roles[i]);
    await(steps_logged("run") > 3);
    kill(nodes[4]->pid, SIGKILL);
    await(has_copies(1, 1));
    g_usleep(4 * G_USEC_PER_SEC); /* it is given up, and still not needed */
    int logged = steps_logged("run");
    await(steps_logged("run") > logged);
    nodes[4] = start("%s server", node);
    await(has_copies(2, 1));
    sheaf_ok("stop run");
    for (size_t i = 0; i < G_N_ELEMENTS(roles); i++) assert_exit(finish(nodes[i]), 0, "");
    assert_int_equal(summary("run", "recoveries"), 1);
    assert_int_equal(summary("run", "steps_repeated"), 0);
    assert_as_if_undisturbed("train " PLAIN);
}

TEST(plan_counts_the_messages_of_the_copies) {
    write_click_job(200);
    sheaf_ok("train " COPIED "--set train.steps=3");
    double sent = summary("run", "rpc.messages") / 3;
    assert_close(number(parse_json(sheaf_ok("plan " COPIED "--json")), "messages_per_step"), sent,
                 0);
    assert_close(sent, 2 * 3 * 2 * 2, 0);
    assert_exit(sheaf("train " COPIED "--servers 1"), 2, "each copy needs a server");
}

TEST(copies_lie_on_as_many_hosts_as_there_are) {
    static const char *const names[] = {"a", "b", "c", "d"};
    for (int round = 0; round < 300; round++) {
        sheaf_layout layout = {.workers = 2, .servers = 1 + random_below(9)};
        layout.copies = 1 + random_below(MIN(layout.servers, 4));
        const char *hosts[9];
        int host_of[9];
        int all_hosts = 0;
        for (int i = 0, count = 1 + random_below(4); i < layout.servers; i++) {
            hosts[i] = names[host_of[i] = random_below(count)];
            all_hosts |= 1 << host_of[i];
        }
        g_autofree uint32_t *processes = sheaf_copies_place(layout, hosts);
        for (int index = layout.workers; index < sheaf_layout_size(layout); index++) {
            int own_servers = 0;
            int own_hosts = 0;
            for (int copy = 0; copy < layout.copies; copy++) {
                int server = (int)processes[sheaf_layout_endpoint(layout, index, copy)] - 2;
                own_servers |= 1 << server;
                own_hosts |= 1 << host_of[server];
            }
            assert_int_equal(__builtin_popcount(own_servers), layout.copies);
            assert_int_equal(__builtin_popcount(own_hosts),
                             MIN(layout.copies, __builtin_popcount(all_hosts)));
        }
    }
}

TEST_MAIN(CASE(a_copy_takes_over_at_the_same_step_and_another_is_filled),
          CASE(copies_keep_counts_ages_and_statistics_too),
          CASE(losing_every_copy_goes_back_to_the_checkpoint),
          CASE(the_job_goes_on_without_a_servers_node_until_another_comes),
          CASE(plan_counts_the_messages_of_the_copies),
          CASE(copies_lie_on_as_many_hosts_as_there_are))
