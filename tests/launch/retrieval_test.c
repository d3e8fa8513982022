/* two_tower as a job: its refusals, its messages, and the items that its run keeps.
 * tests/interop/test_retrieval.py checks its numbers. */
#include "tests/support/program.h"

static void write_job(void) {
    write_click_job(200);
    put_file("job.yaml",
             "data: {train: clicks.csv, categorical: [user, item], numeric: [price]}\n"
             "model: {type: two_tower, query: [user], item: [item, price], hidden: [4]}\n"
             "train: {batch: 50}\n");
}

TEST(what_cannot_be_a_retrieval_model_is_refused) {
    static const char *const cases[][2] = {
        {"model.query=[]", "model.query must list the features of that tower"},
        {"model.query=[usr]", "did you mean \"user\"?"},
        {"model.query=[user,user]", "has \"user\" twice"},
        {"model.item=[price,item]", "must start with the item's id"},
        {"model.item=[item]", "must list the feature \"price\""},
        {"model.hidden=[]", "the query has 16 numbers and the item 17"},
        {"model.output_scale=2", "whose output is a cosine"},
        {"data.label=clicked", "data.label cannot go with"},
        {"cluster.micro_batches=2", "needs all of a step's rows at once"},
        {"cluster={workers: 2, consistency: async}", "needs all of a step's rows at once"},
    };
    write_job();
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_exit(sheaf("train job.yaml --set '%s'", cases[i][0]), 2, cases[i][1]);
    assert_false(g_file_test("run", G_FILE_TEST_EXISTS));
}

TEST(plan_counts_the_messages_that_carry_the_negatives) {
    write_job();
    sheaf_ok("train job.yaml --workers 3 --servers 2");
    json_t *plan = parse_json(sheaf_ok("plan job.yaml --workers 3 --servers 2 --json"));
    double sent = summary("run", "rpc.messages") / summary("run", "steps");
    assert_close(number(plan, "messages_per_step"), sent, 0);
    assert_close(sent, 2 * 3 * 2 + 2 * 2 * 3, 0);
}

TEST(a_stored_run_ranks_its_items_as_it_did_unless_their_file_is_damaged) {
    command_ok("cp -r '%s/.' .", source_path("tests/fixtures/candidates-format-1"));
    json_t *expected = read_json("metrics.json");
    json_t *found = parse_json(sheaf_ok("eval run rows.csv --top 1,3"));
    static const char *const metrics[] = {"loss", "recall@1", "recall@3", "ndcg@3"};
    for (size_t i = 0; i < G_N_ELEMENTS(metrics); i++)
        assert_close(number(found, metrics[i]), number(expected, metrics[i]), 1e-5);
    command_ok("sh -c 'truncate -s -1 run/ids/candidates-*'");
    assert_exit(sheaf("eval run rows.csv"), 2, "which lists the run's items, is damaged");
}

TEST_MAIN(CASE(what_cannot_be_a_retrieval_model_is_refused),
          CASE(plan_counts_the_messages_that_carry_the_negatives),
          CASE(a_stored_run_ranks_its_items_as_it_did_unless_their_file_is_damaged))
