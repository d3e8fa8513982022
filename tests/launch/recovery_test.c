/* A lost process costs time, never the result. */
#include <signal.h>

#include "tests/support/running.h"

#define JOB                                                                                        \
    "train job.yaml --workers 2 --servers 2 --set data.valid_fraction=0.3 --set "                  \
    "train.log_every=3 "                                                                           \
    "--set model.dropout=0.1 --set train.epochs=1000000 "

static process *start_job(const char *flags) {
    write_click_job(1000);
    process *job = start(JOB "%s", flags);
    await(steps_logged("run") > 3);
    return job;
}

static char *assert_undisturbed(process *job, int recoveries) {
    sheaf_ok("stop run");
    assert_exit(finish(job), 0, "Recovered");
    assert_int_equal(summary("run", "recoveries"), recoveries);
    assert_as_if_undisturbed(JOB);
    return job->err;
}

/* Checkpoints and evaluations take most of this job's time, so many kills fall within one. */
TEST(kills_at_random_moments_change_no_bit) {
    int kills = rounds(6, 50);
    process *job = start_job("--set train.checkpoint_every=5 --set cluster.max_restarts=50");
    for (int i = 0; i < kills; i++) {
        g_usleep((gulong)random_below(150000));
        kill(pid_of("run", i % 2 ? "server" : "worker", random_below(2)), SIGKILL);
        await(trains_after(i + 1));
    }
    assert_undisturbed(job, kills);
}

TEST(a_lost_worker_costs_no_finished_step) {
    process *job = start_job("");
    GPid server = pid_of("run", "server", 0);
    for (int i = 0; i < 2; i++) {
        double before = number(run_status(), "step");
        kill(pid_of("run", "worker", i), SIGKILL);
        await(trains_after(i + 1));
        assert_true(number(run_status(), "step") >= before);
    }
    assert_int_equal(pid_of("run", "server", 0), server);
    const char *said = assert_undisturbed(job, 2);
    assert_false(strstr(said, "last checkpoint") || strstr(said, "no checkpoint"));
}

TEST(a_lost_server_costs_the_steps_since_the_checkpoint) {
    process *job = start_job("");
    kill(pid_of("run", "server", 0), SIGKILL);
    await(trains_after(1));
    sheaf_ok("checkpoint run");
    double saved = number(run_status(), "checkpoint");
    kill(pid_of("run", "worker", 1), SIGKILL);
    kill(pid_of("run", "server", 1), SIGKILL);
    await(trains_after(3));
    char *said = assert_undisturbed(job, 3);
    assert_contains(said, "after step 0, as there is no checkpoint yet");
    assert_contains(said, text("after step %.0f, the last checkpoint", saved));
}

TEST(frozen_processes_are_replaced) {
    process *job = start_job("--set cluster.peer_timeout=3 --set train.checkpoint_every=50");
    for (int i = 0; i < 2; i++) {
        GPid frozen = pid_of("run", i ? "server" : "worker", 0);
        kill(frozen, SIGSTOP);
        await(trains_after(i + 1));
        assert_int_not_equal(kill(frozen, 0), 0);
    }
    assert_contains(assert_undisturbed(job, 2), "server:0 has been silent");
}

TEST(one_loss_too_many_ends_the_job) {
    process *job = start_job("--set cluster.max_restarts=1");
    kill(pid_of("run", "worker", 0), SIGKILL);
    await(trains_after(1));
    kill(pid_of("run", "server", 1), SIGKILL);
    assert_contains(assert_exit(finish(job), 1, "sheaf: server:1 was killed")->err,
                    "cluster.max_restarts (1)");
    assert_int_equal(survivors_of("run"), 0);
}

/* Workers wait for a server's answer, so nothing piles up in front of a slow one. */
TEST(a_stalled_server_holds_the_workers_back) {
    process *job = start_job("--set cluster.peer_timeout=100");
    GPid server = pid_of("run", "server", 1);
    kill(server, SIGSTOP);
    g_usleep(G_USEC_PER_SEC);
    double step = number(run_status(), "step");
    g_usleep(G_USEC_PER_SEC / 2);
    assert_close(number(run_status(), "step"), step, 0);
    kill(server, SIGCONT);
    await(number(run_status(), "step") > step);
    sheaf_ok("stop run");
    assert_exit(finish(job), 0, "");
    assert_int_equal(summary("run", "recoveries"), 0);
}

/* Kills a process of each end of the job, with a checkpoint on request between. The run is then
 * resumed, and an exact mode must end as if nothing had happened. */
static void disturb(const char *mode, bool exact) {
    static size_t modes;
    if (!is_sampled(modes++)) skip();
    int kills = rounds(2, 10);
    char *flags =
        text("--set train.checkpoint_every=37 --set cluster.max_restarts=%d %s", kills, mode);
    process *job = start_job(flags);
    json_t *now = run_status();
    bool served = number(now, "servers") > 0;
    int last_worker = (int)number(now, "workers") - 1;
    for (int i = 0; i < kills; i++) {
        assert_contains(sheaf_ok("checkpoint run"), "Saved step");
        g_usleep((gulong)random_below(100000));
        kill(i % 2 ? pid_of("run", served ? "server" : "worker", 0)
                   : pid_of("run", "worker", last_worker),
             SIGKILL);
        await(trains_after(i + 1));
    }
    sheaf_ok("stop run");
    assert_exit(finish(job), 0, "Recovered");
    assert_int_equal(survivors_of("run"), 0);
    int steps = (int)summary("run", "steps") + 5;
    sheaf_ok(JOB "%s --set train.steps=%d --resume", flags, steps);
    sheaf_ok(JOB "%s --set train.steps=%d --out calm", flags, steps);
    if (exact) assert_same_run("run", "calm");
    series losses = losses_of("run");
    assert_int_equal(losses.count, steps / 3);
    assert_true(largest_gap(losses, losses_of("calm")) < 0.1);
}

TEST(a_bounded_job_recovers) {
    disturb("--set cluster.consistency=bounded --set cluster.staleness=0", true);
}

TEST(an_asynchronous_job_recovers) {
    disturb("--set cluster.consistency=async", false);
}

TEST(one_cached_worker_recovers) {
    disturb("--workers 1 --set cluster.cache_rows=400", true);
}

TEST(several_cached_workers_recover) {
    disturb("--set cluster.cache_rows=400", false);
}

TEST(a_placed_job_recovers) {
    disturb("--set 'cluster.placement={hidden0: \"worker:1\", bags: \"worker:0\"}'", true);
}

TEST(a_pipeline_recovers) {
    disturb("--workers 3 --servers 0 --set cluster.stages=3 --set cluster.micro_batches=2", true);
}

TEST(pipelines_that_share_servers_recover) {
    disturb("--workers 4 --set cluster.stages=2", true);
}

TEST(a_compressed_job_with_small_tables_recovers) {
    disturb("--set cluster.compression=bf16 --set 'tables={admit_after: 2, evict_after: 5}'", true);
}

TEST(tasks_with_classes_and_batch_norm_over_the_step_recover) {
    disturb("--set data.label=null --set model.type=mmoe --set model.batch_norm=true --set "
            "'tasks={click: clicked, kind: {label: clicked, loss: softmax, classes: [0, 1]}}'",
            true);
}

TEST(two_towers_recover) {
    disturb("--set data.label=null --set 'model={type: two_tower, hidden: [8, 4], "
            "query: [user, site, hour, views], item: [item, tags, price]}'",
            true);
}

TEST_MAIN(CASE(tasks_with_classes_and_batch_norm_over_the_step_recover), CASE(two_towers_recover),
          CASE(a_bounded_job_recovers), CASE(an_asynchronous_job_recovers),
          CASE(one_cached_worker_recovers), CASE(several_cached_workers_recover),
          CASE(a_placed_job_recovers), CASE(a_pipeline_recovers),
          CASE(pipelines_that_share_servers_recover),
          CASE(a_compressed_job_with_small_tables_recovers),
          CASE(kills_at_random_moments_change_no_bit), CASE(a_lost_worker_costs_no_finished_step),
          CASE(a_lost_server_costs_the_steps_since_the_checkpoint),
          CASE(frozen_processes_are_replaced), CASE(one_loss_too_many_ends_the_job),
          CASE(a_stalled_server_holds_the_workers_back))
