/* Placement, pipelines, compression and small tables, as a user asks for them. */
#include "tests/support/program.h"

#define JOB "job.yaml --set data.valid_fraction=0.2 --set model.dropout=0.1 "
#define PLACED "--set 'cluster.placement={hidden0: \"worker:1\", \"*/table\": \"worker:2\"}' "

static void assert_close_run(const char *run, const char *other) {
    assert_true(largest_gap(losses_of(run), losses_of(other)) < 1e-5);
    assert_true(largest_gap(predictions_in(sheaf_ok("predict %s clicks.csv", run)),
                            predictions_in(sheaf_ok("predict %s clicks.csv", other))) < 1e-5);
    assert_close(summary(run, "valid.loss"), summary(other, "valid.loss"), 1e-5);
}

TEST(placements_and_pipelines_equal_one_process) {
    static const char *const splits[] = {
        "--workers 3 --servers 0 " PLACED,
        "--workers 4 --servers 2 " PLACED,
        "--servers 1 --set 'cluster.placement={\"*\": \"server:0\"}'",
        "--workers 3 --servers 0 --set cluster.stages=3 --set cluster.micro_batches=4",
        "--workers 4 --servers 2 --set cluster.stages=2 --set cluster.micro_batches=3",
        "--workers 3 --servers 0 --set 'cluster.cuts=[[embedding, bags], hidden0]'",
        "--set cluster.micro_batches=64"};
    write_click_job(530);
    sheaf_ok("train " JOB "--out alone");
    for (size_t i = 0; i < G_N_ELEMENTS(splits); i++) {
        char *run = text("run%zu", i);
        sheaf_ok("train " JOB "%s --out %s %s", splits[i], run, i % 2 ? "--in-process" : "");
        assert_close_run(run, "alone");
        json_t *plan = parse_json(sheaf_ok("plan " JOB "%s --json", splits[i]));
        assert_close(number(plan, "messages_per_step"),
                     summary(run, "rpc.messages") / summary(run, "steps"), 0);
    }
}

TEST(batch_norm_keeps_its_statistics_wherever_it_runs) {
    const char *job = "train " JOB "--set model.batch_norm=true";
    write_click_job(530);
    sheaf_ok("%s --out alone", job);
    sheaf_ok("%s --out staged --workers 4 --servers 0 --set cluster.stages=4", job);
    sheaf_ok("%s --out placed --workers 3 --servers 0 " PLACED, job);
    assert_close_run("staged", "alone");
    assert_close_run("placed", "alone");
}

static bool runs_on(json_t *plan, int share, const char *node) {
    g_autofree char *nodes = json_dumps(json_at(plan, text("processes.%d.nodes", share)), 0);
    return strstr(nodes, text("\"name\": \"%s", node)) != NULL;
}

TEST(the_glob_that_spells_out_most_places_a_node) {
    write_click_job(1);
    json_t *plan = parse_json(
        sheaf_ok("plan job.yaml --json --workers 3 --servers 0 --set "
                 "'cluster.placement={hidden0/bias: \"worker:2\", \"hidden*\": \"worker:1\"}'"));
    assert_true(runs_on(plan, 2, "hidden0/bias/update") &&
                runs_on(plan, 1, "hidden0/weight/update"));
    assert_true(runs_on(plan, 1, "hidden1/Gemm") && runs_on(plan, 0, "head/weight/update"));
}

TEST(each_cut_has_one_message_each_way_for_each_micro_batch) {
    write_click_job(1);
    for (int micro_batches = 1; micro_batches <= 3; micro_batches += 2)
        for (int servers = 0; servers <= 2; servers += 2) {
            json_t *links =
                json_at(parse_json(sheaf_ok(
                            "plan job.yaml --json --workers 4 --servers %d --set cluster.stages=4 "
                            "--set cluster.micro_batches=%d",
                            servers, micro_batches)),
                        "links");
            int across = 0;
            for (size_t i = 0; i < json_array_size(links); i++) {
                json_t *link = json_array_get(links, i);
                bool cut = *json_string_value(json_at(link, "from")) ==
                           *json_string_value(json_at(link, "to"));
                assert_int_equal(number(link, "after_fusion.messages"), cut ? micro_batches : 1);
                across += cut;
            }
            assert_int_equal(across, 2 * 3);
        }
}

TEST(stages_are_balanced_by_cost) {
    write_click_job(1);
    json_t *plan =
        parse_json(sheaf_ok("plan job.yaml --json --workers 2 --servers 0 --set cluster.stages=2 "
                            "--set model.hidden=[512,512,256,256,256,256]"));
    assert_true(runs_on(plan, 0, "hidden1/weight/update") &&
                runs_on(plan, 1, "hidden3/weight/update"));
}

TEST(bf16_nearly_halves_the_bytes_and_keeps_float32_on_the_servers) {
    const char *job = "train " JOB "--workers 2 --servers 2 --set model.embedding_dim=16";
    write_click_job(1000);
    sheaf_ok("%s --out whole", job);
    sheaf_ok("%s --out halved --set cluster.compression=bf16", job);
    assert_true(summary("halved", "rpc.bytes") < 0.6 * summary("whole", "rpc.bytes"));
    double gap = largest_gap(losses_of("halved"), losses_of("whole"));
    assert_true(gap > 0 && gap < 1e-2);
    /* A step this small is lost in a bf16 weight. */
    const char *creeping = "--set 'optimizer={type: sgd, lr: 1e-4}' --set model.type=dlrm";
    sheaf_ok("%s %s --out crept --set cluster.compression=bf16", job, creeping);
    sheaf_ok("%s %s --out exact", job, creeping);
    assert_true(largest_gap(predictions_in(sheaf_ok("predict crept clicks.csv")),
                            predictions_in(sheaf_ok("predict exact clicks.csv"))) < 1e-5);
}

static double rows_of(const char *run, int servers) {
    double rows = 0;
    for (int i = 0; i < servers; i++) rows += summary(run, text("servers.%d.rows", i));
    return rows;
}

TEST(small_tables_survive_checkpoints_and_resharding) {
    const char *job = "train job.yaml --set 'tables={admit_after: 3, evict_after: 7}' --workers 2";
    write_click_job(2000);
    sheaf_ok("%s --out whole", job);
    sheaf_ok("%s --out parts --servers 3 --set train.steps=17", job);
    sheaf_ok("%s --out parts --servers 2 --resume", job);
    assert_same_run("parts", "whole");
    assert_int_equal(rows_of("parts", 2), rows_of("whole", 1));
    sheaf_ok("%s --out alone --workers 1", job);
    assert_true(largest_gap(losses_of("alone"), losses_of("whole")) < 1e-5);
    sheaf_ok("train job.yaml --servers 1 --out all --set tables.evict_after=never");
    assert_true(rows_of("whole", 1) > 0 && rows_of("whole", 1) < rows_of("all", 1) / 5);
}

TEST(plan_explains_each_mode) {
    static const char *const modes[][2] = {
        {"", "Synchronous: each of 4 workers"},
        {"cluster.consistency=bounded", "at most 4 updates old"},
        {"cluster.consistency=async", "varies from run to run"},
        {"cluster.cache_rows=100", "Cache: each worker keeps up to 100 rows"},
        {"cluster.stages=2", "Pipeline: 2 stages"},
        {"'cluster.placement={head: \"worker:3\"}'", "Placement:"},
        {"cluster.compression=bf16", "travel as bf16"},
        {"tables.evict_after=9", "after 9 steps"}};
    write_click_job(1);
    for (size_t i = 0; i < G_N_ELEMENTS(modes); i++)
        assert_contains(sheaf_ok("plan job.yaml --workers 4 %s %s", i ? "--set" : "", modes[i][0]),
                        modes[i][1]);
    assert_contains(sheaf_ok("plan job.yaml --workers 4 --set cluster.stages=2 --dot"),
                    "\"worker:2\" -> \"worker:3\"");
}

TEST(what_cannot_work_is_refused_with_the_reason) {
    static const char *const cases[][2] = {
        {"workers: 2, placement: {hiden0: \"worker:1\"}", "\"hiden0\", which matches no node"},
        {"workers: 2, placement: {head: \"worker:2\"}", "on worker:2, but the job has 2 workers"},
        {"placement: {head: \"server:0\"}", "the job has 0 servers"},
        {"placement: {head: \"gpu:0\"}", "worker:N or server:N"},
        {"workers: 2, cuts: [[hidden0]]", "the edge from \"embedding/Split"},
        {"workers: 2, cuts: [[nothing]]", "\"nothing\", which is no layer or node"},
        {"workers: 2, cuts: [[total]]", "leaves nothing after cut 1"},
        {"workers: 3, cuts: [[hidden1], [hidden0]]", "leaves nothing after cut 1 and before"},
        {"workers: 2, cuts: [[]]", "names no tensor"},
        {"workers: 2, cuts: {a: b}", "a list of lists"},
        {"workers: 2, cuts: [a], stages: 3", "but cluster.cuts makes 2"},
        {"workers: 4, stages: 3", "multiple of the pipeline's 3 stages"},
        {"workers: 4, stages: 2, servers: 0", "2 pipelines need a server"},
        {"workers: 200, stages: 200", "the model has work for"},
        {"stages: 2, placement: {head: \"worker:0\"}", "cannot go with cluster.stages"},
        {"stages: 2, consistency: async", "must keep in step"},
        {"fusion: none, consistency: bounded", "as one message"},
        {"cache_rows: 9, consistency: async", "at the same step"},
        {"cache_rows: 9, stages: 2", "the whole model"},
        {"cache_rows: 9}' --set 'tables={admit_after: 2", "cannot go with tables.admit_after"}};
    write_click_job(1);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_exit(sheaf("train job.yaml --set 'cluster={%s}'", cases[i][0]), 2, cases[i][1]);
    assert_false(g_file_test("run", G_FILE_TEST_EXISTS));
    assert_exit(sheaf("train job.yaml --set cluster.cache_rows=9"), 0,
                "no effect without a server");
}

TEST_MAIN(CASE(placements_and_pipelines_equal_one_process),
          CASE(batch_norm_keeps_its_statistics_wherever_it_runs),
          CASE(the_glob_that_spells_out_most_places_a_node),
          CASE(each_cut_has_one_message_each_way_for_each_micro_batch),
          CASE(stages_are_balanced_by_cost),
          CASE(bf16_nearly_halves_the_bytes_and_keeps_float32_on_the_servers),
          CASE(small_tables_survive_checkpoints_and_resharding), CASE(plan_explains_each_mode),
          CASE(what_cannot_work_is_refused_with_the_reason))
