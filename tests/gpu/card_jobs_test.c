/* Jobs on a card, as real processes on the mock of CUDA. gpu/check.py compares every model and
 * optimizer with the CPU's, there and on a real card. */
#include <signal.h>

#include "tests/support/card.h"
#include "tests/support/running.h"

#define ON_CARD "--set runtime.device=cuda "
#define WITHOUT_BAGS "--set data.multi_hot={} "

static void set_up(int rows) {
    use_mock_card();
    write_click_job(rows);
    put_file("mock.jsonl", "");
}

static const char *train(const char *flags) {
    static int runs;
    const char *run = text("run%d", runs++);
    sheaf_ok("train job.yaml --out %s %s", run, flags);
    return run;
}

static series predictions(const char *run) {
    return predictions_in(sheaf_ok("predict %s clicks.csv", run));
}

static void assert_near(const char *run, const char *other) {
    double gap = MAX(largest_gap(losses_of(run), losses_of(other)),
                     largest_gap(predictions(run), predictions(other)));
    expect(gap < 1e-4, "%s and %s differ by %g", run, other, gap);
}

/* What the mock has said of each stream. */
static json_t *streams(void) {
    return parse_json(text("[%s]", g_strdelimit(g_strchomp(get_file("mock.jsonl")), "\n", ',')));
}

TEST(a_plan_needs_no_card_and_shows_its_copies) {
    write_click_job(100);
    char *plan = output_of(
        assert_exit(finish(start_with("SHEAF_MOCK_CARDS=0", "plan job.yaml " ON_CARD)), 0, ""));
    assert_contains(plan, "= Upload(numerics) -> f32[batch,2] [cuda]");
    assert_contains(
        plan,
        "Device: each worker computes on a card, which holds the dense weights and the tables.");
    const char *download = strstr(plan, "= Download(");
    assert_true(download && !strstr(download + 1, "= Download(") && !strstr(plan, "mid-step"));
    plan = sheaf_ok("plan job.yaml --workers 2 --servers 2 " ON_CARD);
    assert_true(strstr(plan, "[cuda]") && !strstr(strstr(plan, "\nserver:0, "), "[cuda]") &&
                !strstr(plan, "mid-step"));
    assert_false(strstr(sheaf_ok("plan job.yaml"), "cuda"));
}

TEST(bad_keys_are_refused) {
    write_click_job(100);
    static const char *const devices[] = {"gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda0"};
    for (size_t i = 0; i < G_N_ELEMENTS(devices); i++)
        assert_exit(sheaf("plan job.yaml --set 'runtime.device=\"%s\"'", devices[i]), 2,
                    "must be cpu, cuda or cuda:N");
    assert_exit(sheaf("plan job.yaml --set runtime.precision=half"), 2, "float32, tf32, bf16");
    assert_exit(sheaf("plan job.yaml --set runtime.providers=[cuda]"), 2,
                "once runtime.device is cuda");
    assert_exit(sheaf("train job.yaml --set runtime.precision=bf16"), 0, "has no effect unless");
}

TEST(a_missing_card_is_refused_before_the_data_is_read) {
    set_up(100);
    put_file("clicks.csv", "no,such,columns\n");
    for (int servers = 0; servers < 2; servers++) {
        assert_exit(finish(start_with("SHEAF_MOCK_CARDS=0", "train job.yaml --servers %d " ON_CARD,
                                      servers)),
                    2, "runtime.device is cuda, but the NVIDIA driver finds no usable card");
        assert_exit(sheaf("train job.yaml --servers %d --set runtime.device=cuda:1", servers), 2,
                    "there is no card 1: this host has 1");
    }
}

TEST(a_full_card_names_the_memory_and_suggests_servers) {
    set_up(3000);
    const char *wide = "train job.yaml --set model.embedding_dim=1000 --set model.type=fm " ON_CARD;
    process *full = assert_exit(finish(start_with("SHEAF_MOCK_MEGABYTES=75", "%s", wide)), 2,
                                "cuda:0 (mock): the card is full: it needs another");
    assert_contains(full->err, "of 75.0");
    assert_contains(full->err, "--servers");
    assert_exit(finish(start_with("SHEAF_MOCK_MEGABYTES=36", "%s --servers 1 --out other", wide)),
                2, "the card is full");
    assert_int_equal(survivors_of("other"), 0);
    assert_exit(finish(start_with("SHEAF_MOCK_MEGABYTES=1", "%s --servers 1 --out third", wide)), 2,
                "cuda:0 (mock) cannot be used: cuMemAlloc: out of memory");
}

TEST(a_driver_that_is_slow_to_start_loses_no_worker) {
    set_up(200);
    assert_exit(
        finish(start_with("SHEAF_MOCK_START_SECONDS=3",
                          "train job.yaml --servers 1 --set cluster.peer_timeout=2 " ON_CARD)),
        0, "");
    assert_int_equal(summary("run", "recoveries"), 0);
}

TEST(cards_are_dealt_out_to_a_hosts_workers) {
    set_up(200);
    assert_exit(finish(start_with("SHEAF_MOCK_CARDS=3", "train job.yaml --workers 3 " ON_CARD)), 0,
                "");
    unsigned used = 0;
    for (int i = 0; i < 3; i++) used |= 1U << (int)number(streams(), text("%d.card", i));
    assert_int_equal(used, 7);
    assert_exit(finish(start_with("SHEAF_MOCK_CARDS=3",
                                  "train job.yaml --out b --set runtime.device=cuda:2")),
                0, "");
    assert_int_equal(number(streams(), "3.card"), 2);
}

TEST(a_steady_step_is_one_copy_up_and_one_graph) {
    set_up(500);
    train(ON_CARD WITHOUT_BAGS
          "--set train.epochs=10 --set model.dropout=0.1 --set optimizer.type=adam");
    train(ON_CARD WITHOUT_BAGS
          "--set train.epochs=20 --set model.dropout=0.1 --set optimizer.type=adam");
    assert_int_equal(number(streams(), "1.replays") - number(streams(), "0.replays"), 100);
    /* The loss and the table's count of rows come down. */
    assert_int_equal(number(streams(), "1.calls") - number(streams(), "0.calls"), 300);
}

TEST(runs_repeat_and_resume_to_the_bit) {
    set_up(2000);
    const char *common = ON_CARD "--set data.valid_fraction=0.2 --set train.checkpoint_every=3 "
                                 "--set train.incremental=true --set train.epochs=2";
    const char *whole = train(common);
    assert_same_run(train(text("%s --set runtime.threads=8", common)), whole);
    const char *parted = train(text("%s --set train.steps=32", common));
    sheaf_ok("train job.yaml --out %s --resume %s", parted, common);
    assert_same_run(parted, whole);
    const char *on_host = train(text("%s --set runtime.device=cpu", common));
    assert_near(whole, on_host);
    assert_close(summary(whole, "valid.auc"), summary(on_host, "valid.auc"), 1e-4);
}

TEST(a_run_moves_between_devices) {
    set_up(2000);
    const char *run = train("--set train.steps=10");
    sheaf_ok("train job.yaml --out %s --resume --set train.steps=20 " ON_CARD, run);
    sheaf_ok("train job.yaml --out %s --resume --set train.steps=30 --workers 2 " ON_CARD, run);
    sheaf_ok("train job.yaml --out %s --resume", run);
    const char *on_host = train("");
    assert_near(run, on_host);
    assert_near(train(text("--from %s " ON_CARD, on_host)), train(text("--from %s", on_host)));
}

TEST(every_way_to_split_trains_as_on_the_cpu) {
    static const char *const ways[] = {
        "--servers 2 --set cluster.cache_rows=400",
        "--workers 2 --servers 2 --set cluster.cache_rows=300 --set cluster.cache_staleness=4",
        "--set cluster.micro_batches=3",
        "--set tables.admit_after=2 --set tables.evict_after=5",
        "--workers 2 --servers 0 --set cluster.stages=2 --set cluster.micro_batches=2",
        "--workers 2 --servers 1 --in-process --set cluster.fusion=none",
        "--workers 2 --servers 1 --set cluster.consistency=bounded --set cluster.staleness=0",
        "--workers 2 --servers 1 --set 'cluster.placement={\"hidden0\": \"worker:1\"}'"};
    set_up(1002); /* the last step has two rows */
    for (size_t i = 0; i < G_N_ELEMENTS(ways); i++)
        if (is_sampled(i)) assert_near(train(text(ON_CARD "%s", ways[i])), train(ways[i]));
}

TEST(servers_and_a_cache_change_no_bit) {
    set_up(1000);
    const char *one = train(ON_CARD "--servers 1 --set runtime.providers=[reference]");
    assert_same_run(train(ON_CARD "--servers 3 --set runtime.providers=[reference]"), one);
    assert_same_run(
        train(ON_CARD
              "--servers 2 --set runtime.providers=[reference] --set cluster.cache_rows=400"),
        one);
}

TEST(a_late_loss_that_is_not_finite_names_its_step_and_saves_no_such_model) {
    set_up(1000);
    const char *wild = "--set 'optimizer={type: sgd, lr: 1e12}' --set train.checkpoint_every=1";
    process *on_host =
        assert_exit(sheaf("train job.yaml --out host %s", wild), 1, "is not finite at step");
    assert_exit(sheaf("train job.yaml --out card %s " ON_CARD, wild), 1,
                strstr(on_host->err, "is not finite"));
    assert_string_equal(command_ok("ls card/checkpoints"), command_ok("ls host/checkpoints"));
}

TEST(a_saved_plan_keeps_to_its_device) {
    set_up(300);
    sheaf_ok("plan job.yaml --save plan.json " ON_CARD);
    assert_same_run(train(ON_CARD "--set runtime.plan=plan.json"), train(ON_CARD));
    assert_exit(sheaf("plan job.yaml --set runtime.plan=plan.json"), 2,
                "but runtime.device is cpu");
    json_t *plan = read_json("plan.json");
    for (size_t i = 0; i < json_array_size(json_at(plan, "train")); i++) {
        json_t *node = json_at(plan, text("train.%zu", i));
        if (g_str_equal(json_string_value(json_at(node, "op")), "Lookup"))
            json_object_set_new(node, "provider", json_string("reference"));
    }
    json_dump_file(plan, "plan.json", 0);
    assert_exit(sheaf("plan job.yaml --set runtime.plan=plan.json " ON_CARD), 2,
                "must be on one device");
}

#define ENDLESS "train job.yaml --workers 2 --servers 2 --set train.epochs=1000000 " ON_CARD

TEST(a_lost_worker_or_server_changes_no_bit) {
    set_up(500);
    process *job = start(ENDLESS);
    await(steps_logged("run") > 3);
    for (int i = 0; i < 2; i++) {
        kill(pid_of("run", i ? "server" : "worker", 1), SIGKILL);
        await(trains_after(i + 1));
    }
    sheaf_ok("stop run");
    assert_exit(finish(job), 0, "Recovered");
    assert_as_if_undisturbed(ENDLESS);
}

#define CACHED                                                                                     \
    "job.yaml --servers 2 --set cluster.cache_rows=400 --set train.epochs=1000000 "                \
    "--set train.incremental=true --set train.checkpoint_every=20 " ON_CARD

TEST(a_lone_worker_with_a_cache_holds_the_dense_weights_through_losses_and_resizes) {
    set_up(500);
    char *plan = sheaf_ok("plan " CACHED);
    assert_true(strstr(plan, "= Variable(") &&
                !strstr(strstr(plan, "\nserver:0, "), "= Variable("));
    process *job = start("train " CACHED);
    await(steps_logged("run") > 50);
    for (int i = 0; i < 2; i++) {
        kill(pid_of("run", i ? "server" : "worker", 0), SIGKILL);
        await(trains_after(i + 1));
    }
    sheaf_ok("resize run --servers 3");
    sheaf_ok("stop run");
    assert_exit(finish(job), 0, "Recovered");
    assert_as_if_undisturbed("train " CACHED);
}

TEST(the_dense_weights_go_to_the_servers_and_back_when_workers_come_and_go) {
    set_up(500);
    /* Plain SGD adds the workers' changes up, and merging after each step makes that exact. */
    const char *train = "train " CACHED "--set 'optimizer={type: sgd, lr: 0.01}' "
                        "--set cluster.cache_staleness=1";
    process *job = start("%s", train);
    for (int workers = 2; workers >= 0; workers--) {
        int steps = steps_logged("run");
        await(steps_logged("run") > steps + 10);
        sheaf_ok(workers ? "resize run --workers %d" : "stop run", workers);
    }
    assert_exit(finish(job), 0, "Going on with 1 worker and 2 servers");
    sheaf_ok("%s --out calm --set train.steps=%.0f", train, summary("run", "steps"));
    assert_near("run", "calm");
}

TEST_MAIN(CASE(a_plan_needs_no_card_and_shows_its_copies), CASE(bad_keys_are_refused),
          CASE(a_missing_card_is_refused_before_the_data_is_read),
          CASE(a_full_card_names_the_memory_and_suggests_servers),
          CASE(a_driver_that_is_slow_to_start_loses_no_worker),
          CASE(cards_are_dealt_out_to_a_hosts_workers),
          CASE(a_steady_step_is_one_copy_up_and_one_graph), CASE(runs_repeat_and_resume_to_the_bit),
          CASE(a_run_moves_between_devices), CASE(every_way_to_split_trains_as_on_the_cpu),
          CASE(servers_and_a_cache_change_no_bit),
          CASE(a_late_loss_that_is_not_finite_names_its_step_and_saves_no_such_model),
          CASE(a_saved_plan_keeps_to_its_device), CASE(a_lost_worker_or_server_changes_no_bit),
          CASE(a_lone_worker_with_a_cache_holds_the_dense_weights_through_losses_and_resizes),
          CASE(the_dense_weights_go_to_the_servers_and_back_when_workers_come_and_go))
