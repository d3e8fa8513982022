/* A run that starts from another goes on as if it were that one. */
#include <signal.h>

#include "tests/support/days.h"

#define PLAIN                                                                                      \
    "train job.yaml --in-process --set train.shuffle=false --set optimizer.type=adam "             \
    "--set optimizer.lr=0.01 --set model.dropout=0.1 --set optimizer.schedule.warmup_steps=6 "
#define FROZEN "--set optimizer.lr=0 --set train.steps=1 "

enum { BATCH = 50 };

static char *contents_of(const char *folder) {
    return command_ok("sh -c 'cd %s; find . -type f | sort | xargs sha256sum'", folder);
}

static char *embeddings_of(const char *run) {
    sheaf_ok("export %s --embeddings %s.ids", run, run);
    return contents_of(text("%s.ids", run));
}

TEST(days_in_turn_give_the_bits_of_one_run) {
    static const char *const cases[][2] = {
        {"--set tables.evict_after=5 --set tables.admit_after=2 --set model.batch_norm=true "
         "--set train.incremental=true --set train.checkpoint_every=1",
         "--servers 2"},
        {"--workers 2", "--servers 3"},
        {"--workers 2 --set cluster.consistency=bounded --set cluster.staleness=0", ""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        command_ok("sh -c 'rm -rf run* whole*'");
        write_days(3, 4 * BATCH);
        const char *flags = cases[i][0];
        sheaf_ok(PLAIN "%s --out whole", flags);
        sheaf_ok(PLAIN "%s --out run0 --set data.train=day0.csv", flags);
        char *before = contents_of("run0");
        sheaf_ok(PLAIN "%s %s --out run1 --from run0 --set data.train=day1.csv", flags,
                 cases[i][1]);
        assert_string_equal(contents_of("run0"), before);
        command_ok("rm -r run0");
        sheaf_ok(PLAIN "%s --from run1 --set data.train=day2.csv --set train.steps=2", flags);
        command_ok("rm -r run1");
        sheaf_ok(PLAIN "%s --from run1 --set data.train=day2.csv --resume", flags);
        assert_same_model("run", "whole");
        assert_string_equal(embeddings_of("run"), embeddings_of("whole"));
        assert_int_equal(summary("run", "steps"), 4);
        assert_int_equal(number(read_json("run/checkpoints/step-000000000004/manifest.json"),
                                "details.from.examples"),
                         8 * BATCH);
        assert_false(g_file_test("run/warm-start", G_FILE_TEST_EXISTS));
    }
}

TEST(a_run_needs_the_other_no_more_even_before_its_first_checkpoint) {
    write_days(2, 4 * BATCH);
    sheaf_ok(PLAIN "--out whole");
    sheaf_ok(PLAIN "--out first --set data.train=day0.csv");
    const char *follow = "--set data.train=inbox --set data.follow=true";
    process *job = start(PLAIN "%s --from first", follow);
    await(waits_after(0));
    kill(job->pid, SIGKILL);
    finish(job);
    command_ok("rm -r first");
    deliver_day(1);
    assert_exit(sheaf(PLAIN "%s --resume --set train.steps=4", follow), 0,
                "Starting from step 4 of");
    assert_same_model("run", "whole");
    assert_string_equal(embeddings_of("run"), embeddings_of("whole"));
}

static void write_job(const char *name, const char *model, const char *features) {
    put_file(name, text("data: {train: clicks.csv%s}\nfeatures: {%s}\nmodel: {embedding_dim: 4, "
                        "hidden: [7], %s\n"
                        "optimizer: {type: adam, lr: 0.02}\ntrain: {batch: 50}\n",
                        strstr(model, "tasks") ? "" : ", label: clicked", features, model));
}

#define OLD_FEATURES                                                                               \
    "tags: {type: list, table: tags}, site: {type: category, dim: 3}, item: category, "            \
    "likes: {type: list, column: tags, pooling: attention, query: item}, "                         \
    "band: {type: category, column: price, buckets: 4}, "                                          \
    "price: {type: number, transform: standardize}"
/* They come first, and so move every other feature and group of features. */
#define NEW_FEATURES                                                                               \
    "views: {type: number, transform: standardize}, user: {type: category, dim: 2}, "              \
    "seen: {type: list, column: site, pooling: sum}, hour: category, "                             \
    "busy: {type: category, column: views, buckets: 3}, "

/* New ids start as zeros here, so an added feature must change nothing at all. */
TEST(features_that_are_added_and_dropped_again_have_no_effect) {
    static const char *const models[] = {
        "type: lr}",
        "type: fm}",
        "type: wide_deep}",
        "type: dcn_v2}",
        "type: dlrm}",
        "type: deepfm}\ntasks: {a: {label: clicked}, b: {label: clicked, loss: mse}}",
        "type: mmoe}\ntasks: {a: {label: clicked}, b: {label: clicked, loss: mse}}",
    };
    write_days(2, 10 * BATCH);
    for (size_t i = 0; i < G_N_ELEMENTS(models); i++) {
        command_ok("sh -c 'rm -rf old* more less*'");
        write_job("old.yaml", models[i], OLD_FEATURES);
        write_job("more.yaml", models[i], NEW_FEATURES OLD_FEATURES);
        sheaf_ok("train old.yaml --out old");
        const process *more =
            assert_exit(sheaf("train more.yaml --out more --from old --set data.train=day1.csv "
                              "--set model.init_std=0 --servers 2 --in-process " FROZEN),
                        0, "features added: views, user, seen, hour, busy");
        assert_contains(more->err, "the statistics or buckets of: band, price");
        assert_exit(sheaf("train old.yaml --out less --from more " FROZEN), 0,
                    "features dropped: views, user");
        assert_same_model("less", "old");
        assert_string_equal(embeddings_of("less"), embeddings_of("old"));
        assert_close(number(parse_json(sheaf_ok("eval more clicks.csv")), "loss"),
                     number(parse_json(sheaf_ok("eval old clicks.csv")), "loss"), 1e-6);
    }
}

TEST(an_added_feature_leaves_the_auc_and_then_learns) {
    write_days(3, 6000);
    const char *job =
        "train job.yaml --set data.valid=day2.csv --set train.batch=200 --set model.hidden=[8]";
    sheaf_ok("%s --out old --set data.train=day0.csv --set data.categorical=[hour] --set "
             "data.numeric=[price]",
             job);
    const char *more = "--from old --set data.train=day1.csv --set data.categorical=[site,hour]";
    sheaf_ok("%s %s --out still " FROZEN, job, more);
    assert_close(summary("still", "valid.auc"), summary("old", "valid.auc"), 0.001);
    sheaf_ok("%s %s", job, more);
    assert_true(summary("run", "valid.auc") > summary("old", "valid.auc") + 0.01);
}

TEST(a_feature_that_changes_starts_anew_and_a_table_may_move_between_variables) {
    write_days(1, 10 * BATCH);
    write_job("old.yaml", "type: lr}",
              "tags: {type: list, table: t}, band: {type: category, column: price, buckets: 4}");
    write_job("new.yaml", "type: lr}",
              "tags: {type: list, table: t}, band: {type: category, column: price, buckets: 5}, "
              "user: {type: category, table: t}");
    sheaf_ok("train old.yaml --out old");
    assert_exit(sheaf("train new.yaml --from old " FROZEN), 0,
                "features changed, which start anew: band");
    embeddings_of("old");
    embeddings_of("run");
    assert_contains(get_file("run.ids/t.jsonl"), get_file("old.ids/t.jsonl"));
    assert_null(strstr(get_file("run.ids/band.jsonl"), "0.0"));
}

/* With its own length a cosine would be at min_lr, which is 0, from the first step. */
TEST(a_cosine_without_steps_comes_down_over_the_new_run) {
    write_days(1, 4 * BATCH);
    const char *job = "train job.yaml --set optimizer.type=sgd --set train.shuffle=false";
    sheaf_ok("%s --out still --set optimizer.lr=0", job);
    sheaf_ok("%s --out whole --set optimizer.schedule.type=cosine", job);
    sheaf_ok("%s --from still --set optimizer.schedule.type=cosine", job);
    assert_same_model("run", "whole");
    assert_exit(
        sheaf("%s --from run --out late --set 'optimizer.schedule={type: cosine, steps: 4}'", job),
        0, "the learning rate stays at min_lr");
}

TEST(released_runs_can_be_started_from) {
    static const char *const fixtures[] = {"run-cell-rules-1", "run-with-features",
                                           "run-before-model-output"};
    for (size_t i = 0; i < G_N_ELEMENTS(fixtures); i++) {
        const char *folder = source_path(text("tests/fixtures/%s", fixtures[i]));
        sheaf_ok("train '%s/run/job.json' --set 'data.train=%s/rows.csv' --from '%s/run' --out %s "
                 "--set optimizer.sparse.lr=0 " FROZEN,
                 folder, folder, folder, fixtures[i]);
        assert_close(
            largest_gap(predictions_in(sheaf_ok("predict %s '%s/rows.csv'", fixtures[i], folder)),
                        predictions_in(get_file(text("%s/predictions.csv", folder)))),
            0, 1e-6);
    }
}

TEST(what_cannot_be_taken_over_is_refused) {
    static const char *const cases[][2] = {
        {"--from absent", "--from: absent is not a run's folder"},
        {"--from old --set model.embedding_dim=5",
         "model.embedding_dim is 5, but to start from old it must stay 6"},
        {"--from old --set optimizer.type=adam",
         "optimizer.type is \"adam\", but to start from old"},
        {"--from old --set data.train=absent.csv", "no such file"},
        {"--from old --out old/next", "give an --out outside it"},
        {"--out old --resume --set data.train=day0.csv", "start a new run with --from old"},
        {"--out old --resume --set data.numeric=[price]", "may start from it with --from"},
    };
    write_days(2, BATCH);
    sheaf_ok("train job.yaml --out old");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_exit(sheaf("train job.yaml %s", cases[i][0]), 2, cases[i][1]);
    command_ok("truncate -s 99 old/checkpoints/step-000000000002/shard-0.safetensors");
    assert_exit(sheaf("train job.yaml --from old"), 2, "--from: ");
    assert_false(g_file_test("run", G_FILE_TEST_EXISTS));
}

TEST(launchers_hand_the_run_on_to_their_nodes) {
    write_days(2, 4 * BATCH);
    assert_contains(sheaf_ok("launch job.yaml --slurm --dry-run --from '/a b'"), "--from '/a b'");
    assert_contains(sheaf_ok("launch job.yaml --kubernetes --dry-run --from '/a b'"),
                    "--from, \"/a b\"");
    sheaf_ok("train job.yaml --set train.shuffle=false --out whole");
    sheaf_ok("train job.yaml --set train.shuffle=false --out first --set data.train=day0.csv");
    const char *node = "node job.yaml --set train.shuffle=false --set data.train=day1.csv --from "
                       "first --host 127.0.0.1";
    process *nodes[] = {start("%s --role coordinator", node), start("%s --role worker", node),
                        start("%s --role server", node)};
    for (size_t i = 0; i < G_N_ELEMENTS(nodes); i++) assert_exit(finish(nodes[i]), 0, "");
    assert_same_model("run", "whole");
}

TEST_MAIN(CASE(days_in_turn_give_the_bits_of_one_run),
          CASE(a_run_needs_the_other_no_more_even_before_its_first_checkpoint),
          CASE(features_that_are_added_and_dropped_again_have_no_effect),
          CASE(an_added_feature_leaves_the_auc_and_then_learns),
          CASE(a_feature_that_changes_starts_anew_and_a_table_may_move_between_variables),
          CASE(a_cosine_without_steps_comes_down_over_the_new_run),
          CASE(released_runs_can_be_started_from), CASE(what_cannot_be_taken_over_is_refused),
          CASE(launchers_hand_the_run_on_to_their_nodes))
