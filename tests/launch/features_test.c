/* The job key `features`, as a user meets it. tests/interop compares each type with PyTorch. */
#include "tests/support/program.h"

#define HEADER "user,item,history,topics,price,at,content,y\n"
#define FEATURES                                                                                   \
    "features:\n"                                                                                  \
    "  user: {type: category, dim: 2}\n"                                                           \
    "  item: {type: category, table: items}\n"                                                     \
    "  history: {type: list, table: items, length: 3, pooling: attention, query: item}\n"          \
    "  topics: {type: list, weighted: true}\n"                                                     \
    "  price: {type: number, transform: standardize}\n"                                            \
    "  band: {type: category, column: price, buckets: 5}\n"                                        \
    "  hour: {type: category, column: at, time: hour}\n"                                           \
    "  user_band: {type: cross, of: [user, band]}\n"                                               \
    "  content: {type: vector, length: 2}\n"

static void write_job(int rows) {
    g_autoptr(GString) file = g_string_new(HEADER);
    for (int row = 0; row < rows; row++) {
        g_string_append_printf(file, "u%d,%d,", random_below(9), random_below(20));
        for (int n = random_below(6); n--;) g_string_append_printf(file, "%d|", random_below(20));
        g_string_append_printf(file, ",a:%d|b:0.5,%d,%d,%d 1,%d\n", random_below(4), row,
                               1700000000 + 1000 * row, random_below(3), random_below(2));
    }
    put_file("clicks.csv", file->str);
    put_file("job.yaml", "data: {train: clicks.csv, label: y, valid_last: 0.2}\n" FEATURES
                         "model: {type: deepfm, embedding_dim: 4, hidden: [8, 4], init_std: 0.2}\n"
                         "optimizer: {type: sgd, lr: 0.1}\n"
                         "train: {batch: 32, log_every: 1}\n");
}

static series predictions_of(const char *run) {
    return predictions_in(sheaf_ok("predict %s clicks.csv", run));
}

TEST(every_way_to_split_gives_one_machines_answer) {
    static const char *const splits[] = {
        "--workers 3 --servers 2",
        "--workers 5 --servers 1 --in-process --set cluster.micro_batches=8",
        "--workers 2 --servers 1 --set cluster.micro_batches=3",
        "--workers 3 --servers 0 --set cluster.stages=3 --set cluster.micro_batches=2",
        "--workers 2 --servers 0 --set 'cluster.placement={\"*/table\": \"worker:1\"}'",
        "--workers 1 --servers 2 --set cluster.cache_rows=150",
        "--set runtime.providers=reference"};
    write_job(300);
    sheaf_ok("train job.yaml --out alone");
    for (size_t i = 0; i < G_N_ELEMENTS(splits); i++) {
        char *run = text("run%zu", i);
        sheaf_ok("train job.yaml %s --out %s", splits[i], run);
        assert_true(largest_gap(losses_of(run), losses_of("alone")) < 1e-5);
        assert_true(largest_gap(predictions_of(run), predictions_of("alone")) < 1e-5);
    }
    assert_int_equal(summary("run0", "rpc.messages"), summary("run0", "steps") * 2 * 3 * 2);
}

TEST(the_last_rows_are_held_out_as_if_they_were_another_file) {
    write_job(300);
    command_ok("sh -c 'head -241 clicks.csv >a.csv; (head -1 a.csv; tail -60 clicks.csv) >b.csv'");
    sheaf_ok("train job.yaml --out last");
    sheaf_ok("train job.yaml --out files --set 'data={train: a.csv, valid: b.csv, label: y}'");
    assert_same_run("last", "files");
    assert_int_equal(summary("last", "valid.rows"), 60);
}

TEST(a_resumed_run_keeps_its_features_and_their_scales) {
    write_job(300);
    sheaf_ok("train job.yaml --out whole --set train.epochs=2");
    sheaf_ok("train job.yaml --out run");
    assert_exit(sheaf("train job.yaml --out run --resume --set features.band.buckets=6"), 2,
                "features.band");
    sheaf_ok("train run/job.json --out run --resume --set train.epochs=2");
    assert_same_run("run", "whole");
    command_ok("sed -i s/:0.5,/:0.5,9/ clicks.csv");
    sheaf_ok("train job.yaml --out run --resume --set train.epochs=3");
    const char *manifest = "%s/checkpoints/step-0000000000%d/manifest.json";
    assert_true(json_equal(json_at(read_json(text(manifest, "run", 24)), "details.edges"),
                           json_at(read_json(text(manifest, "whole", 16)), "details.edges")));
}

TEST(the_lists_under_data_are_features) {
    write_click_job(200);
    sheaf_ok("train job.yaml --out lists --set 'data={train: clicks.csv, label: clicked, "
             "categorical: [user, item], multi_hot: {tags: \"|\"}, numeric: [views], "
             "numeric_transform: log1p}'");
    sheaf_ok("train job.yaml --out both --set 'data={train: clicks.csv, label: clicked, "
             "categorical: [user]}' --set 'features={item: category, tags: list, views: number}' "
             "--set features.views.transform=log1p");
    assert_same_run("lists", "both");
}

TEST(a_common_value_gets_a_bucket_of_its_own) {
    g_autoptr(GString) file = g_string_new("a.b,y\n,1\n");
    for (int row = 0; row < 100; row++)
        g_string_append_printf(file, "%d,%d\n", MAX(row - 96, 0), row % 2);
    put_file("rows.csv", file->str);
    put_file("job.yaml",
             "{data: {train: rows.csv, label: y}, features: {a.b: category}, model: lr}");
    sheaf_ok("train job.yaml --out run --set features.a.b.buckets=4");
    sheaf_ok("export run --embeddings vectors");
    assert_string_equal(command_ok("cut -d, -f1 vectors/a.b.jsonl"),
                        "{\"id\": \"\"\n{\"id\": \"0\"\n{\"id\": \"1\"\n");
}

TEST(each_table_is_exported_once_under_its_name) {
    char *fixture = source_path("tests/fixtures/run-with-features");
    sheaf_ok("export '%s/run' --embeddings vectors", fixture);
    assert_string_equal(command_ok("env LC_ALL=C ls vectors"),
                        "band.jsonl\nhour.jsonl\nitem_band.jsonl\nitems.jsonl\ntopics.jsonl\n");
    assert_string_equal(command_ok("cut -d\\\" -f4 vectors/items.jsonl"), "7\n8\n9\n");
    assert_contains(get_file("vectors/item_band.jsonl"), "{\"id\": \"8|1\", \"vector\"");
}

/* The first was written by a release that read 7.0e+00 and [1, 2] as plain text. */
TEST(a_stored_run_reads_cells_as_it_was_trained_to) {
    static const char *const names[] = {"run-cell-rules-1", "run-with-features"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        const char *old = names[i];
        command_ok("cp -r '%s/%s' .", source_path("tests/fixtures"), old);
        series then = predictions_in(get_file(text("%s/predictions.csv", old)));
        const char *predict = text("predict %s/run %s/rows.csv", old, old);
        assert_true(largest_gap(predictions_in(sheaf_ok("%s", predict)), then) < 1e-6);
        sheaf_ok(
            "train %s/job.yaml --out %s/run --resume --set train.epochs=4 --set optimizer.lr=0",
            old, old);
        assert_true(largest_gap(predictions_in(sheaf_ok("%s", predict)), then) < 1e-6);
    }
    sheaf_ok("train %s/job.yaml --out new", names[0]);
    sheaf_ok("export new --embeddings vectors");
    assert_string_equal(command_ok("cut -d\\\" -f4 vectors/item.jsonl vectors/tags.jsonl"),
                        "7\n8\n1\n2\n3\n");
}

/* Otherwise it would have other rows than it was trained on, and could not be resumed. */
TEST(a_stored_run_goes_on_skipping_the_spellings_that_it_did_not_know) {
    command_ok("cp -r '%s' old", source_path("tests/fixtures/run-cell-rules-1"));
    put_file("old/rows.csv",
             text("%s7,1,\\N,1\n7,1,$5,1\n7,1,true,1\n7,1,5,y\n", get_file("old/rows.csv")));
    const char *train = "train old/job.yaml --set data.max_bad_rows=4 --set train.epochs=4";
    assert_exit(sheaf("%s --out old/run --resume", train), 0, "Training on 5 rows");
    assert_exit(sheaf("%s --out new", train), 0, "Training on 9 rows");
}

TEST(a_feature_that_cannot_be_is_refused_by_its_line) {
    static const char *const cases[][2] = {
        {"x: {column: a}", "job.yaml:4: features.x.type is missing"},
        {"x: text", "features.x.type must be one of number, category, list, cross, vector"},
        {"x: {type: number, dim: 3}", "features.x.dim is not a key of a number, which has column"},
        {"x: {type: list, poolng: sum}", "job.yaml:4: unknown key \"features.x.poolng\"; did you"},
        {"x: [list]", "features.x must be made of"},
        {"user: list", "twice"},
        {"id: list", "features.id is also listed under data"},
        {"x: {type: number, column: y}", "which is the label"},
        {"x: {type: category, buckets: [2, 1]}", "must rise"},
        {"x: {type: category, buckets: 1}", "must be at least 2"},
        {"x: {type: category, buckets: 3, time: hour}", "cannot go with time"},
        {"x: {type: list, table: user, dim: 3}", "gives the table \"user\" a dim of 2"},
        {"x: {type: list, pooling: attention}", "features.x.query is missing"},
        {"x: {type: list, query: user}", "needs pooling: attention"},
        {"x: {type: list, pooling: attention, query: user}", "whose dim is 2 and not 16"},
        {"x: {type: list, pooling: attention, query: x}", "no feature of type category"},
        {"x: {type: cross, of: [user]}", "from 2 to 16"},
        {"x: {type: cross, of: [user, x]}", "names \"x\", which is no feature of type category"},
        {"x: vector", "job.yaml:4: features.x.length is missing"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        put_file("job.yaml", text("data: {train: a.csv, label: y, categorical: [id]}\nfeatures:\n"
                                  "  user: {type: category, dim: 2}\n  %s\nmodel: fm\n",
                                  cases[i][0]));
        assert_exit(sheaf("plan job.yaml"), 2, cases[i][1]);
    }
}

TEST(a_cell_that_does_not_fit_its_feature_is_refused_or_skipped) {
    static const char *const cases[][2] = {
        {"u,1,2,a,3,0,1 1,0", "clicks.csv:42: column \"topics\": \"a\" is not id:weight"},
        {"u,1,2,a:b,3,0,1 1,0", "column \"topics\": \"b\" is not a number"},
        {"u,1,2,a:1,3,monday,1 1,0", "column \"at\": \"monday\" is not a time"},
        {"u,1,2,a:1,3,0,1 1 1,0", "has 3 numbers, but the feature's length is 2"},
        {"u,1,[[2]],a:1,3,0,1 1,0", "column \"history\": \"[[2]]\" is a list of lists"},
    };
    write_job(40);
    sheaf_ok("train job.yaml --out clean");
    char *sound = get_file("clicks.csv");
    g_autoptr(GString) all = g_string_new(HEADER);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        put_file("clicks.csv", text("%s%s\n", sound, cases[i][0]));
        assert_exit(sheaf("train job.yaml --out run%zu", i), 2, cases[i][1]);
        g_string_append_printf(all, "%s\n", cases[i][0]);
    }
    put_file("clicks.csv", text("%s%s", all->str, sound + strlen(HEADER)));
    sheaf_ok("train job.yaml --out skipped --set data.max_bad_rows=5");
    put_file("clicks.csv", sound);
    assert_same_run("skipped", "clean");
}

TEST_MAIN(CASE(every_way_to_split_gives_one_machines_answer),
          CASE(the_last_rows_are_held_out_as_if_they_were_another_file),
          CASE(a_resumed_run_keeps_its_features_and_their_scales),
          CASE(the_lists_under_data_are_features), CASE(a_common_value_gets_a_bucket_of_its_own),
          CASE(each_table_is_exported_once_under_its_name),
          CASE(a_stored_run_reads_cells_as_it_was_trained_to),
          CASE(a_stored_run_goes_on_skipping_the_spellings_that_it_did_not_know),
          CASE(a_feature_that_cannot_be_is_refused_by_its_line),
          CASE(a_cell_that_does_not_fit_its_feature_is_refused_or_skipped))
