#include "launch/job/job.h"
#include "tests/support/program.h"

#define DATA "data:\n  train: rows.csv\n  label: y\n  categorical: [a, b]\n"
#define JOB DATA "model: {type: fm}\n"

TEST(a_bad_job_names_file_line_and_cause) {
    static const char *const cases[][2] = {
        {JOB "train:\n  epoch: 3\n",
         "job.yaml:7: unknown key \"train.epoch\"; did you mean \"train.epochs\""},
        {JOB "train: {batch_size: 3}\n", "did you mean \"train.batch\"?"},
        {JOB "optimzier.sparse.momentun: 0.5\n", "did you mean \"optimizer.sparse.momentum\"?"},
        {JOB "train: {lr: 3}\n", "did you mean \"optimizer.lr\"?"},
        {JOB "tables: {colour: red}\n", "\"tables.colour\"; tables has admit_after, evict_after"},
        {JOB "wandb: on\n", "job.yaml:6: unknown key \"wandb\"; a job has data, model, loss"},
        {JOB "train: {<<: 3}\n", "job.yaml:6: << merges a map or a list of maps"},
        {JOB "train: &t {<<: *t}\n", "job.yaml:6: the alias *t needs a value with the anchor"},
        {JOB "spare: &unused {batch: 3}\n", "unknown key \"spare\""},
        {JOB "loss: \"b\\0ce\"\n", "job.yaml:6: a value holds a NUL"},
        {JOB "train: {seed: 9223372036854775808}\n", "must be at most 9223372036854775807"},
        {JOB "train: {seed: 18446744073709551615}\n", "must be at most 9223372036854775807"},
        {DATA "model: {onnx: 's3://bucket/m.onnx'}\n",
         "job.yaml:5: model.onnx: s3://bucket/m.onnx is a URL"},
        {"{\"data\": {\"label\": \"y\"},\n\n \"loss\": 1.50}",
         "job.yaml:3: loss must be one of bce, mse, softmax, not \"1.50\""},
        {JOB "train: {batch: 4x}\n", "job.yaml:6: train.batch must be a number"},
        {JOB "train: {batch: 0}\n", "job.yaml:6: train.batch must be at least 1"},
        {JOB "train: {checkpoint_every: 5w}\n", "must be a number of steps, or a time like 30s"},
        {JOB "train: {checkpoint_every: 0s}\n", "train.checkpoint_every must be a time above 0"},
        {JOB "train: {epochs: 1.5}\n", "job.yaml:6: train.epochs must be a whole number"},
        {JOB "train: {shuffle: flase}\n", "job.yaml:6: train.shuffle must be true or false"},
        {JOB "loss: bce\nloss: mse\n", "job.yaml:7: loss is given twice, first at job.yaml:6"},
        {JOB "optimizer:\n  sparse: {type: adamax}\n",
         "job.yaml:7: optimizer.sparse.type must be one of"},
        {JOB "cluster: {segments: [3, 1]}\n", "job.yaml:6: cluster.segments must ascend"},
        {JOB "cluster: {workers: 2, servers: 0}\n",
         "job.yaml:6: cluster.servers is 0, but 2 workers"},
        {JOB "runtime: {providers: [cuda]}\n", "job.yaml:6: runtime.providers names \"cuda\""},
        {JOB "train:\n\tbatch: 4\n", "job.yaml:7:"},
        {JOB "---\nloss: mse\n", "a second YAML document"},
        {DATA "  numeric: [a]\nmodel: {type: fm}\n",
         "job.yaml:4: data.categorical names \"a\", which data.numeric"},
        {DATA "model: {hidden: [3]}\n", "model.type is missing"},
        {"", "the job file is empty"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_exit(sheaf("train %s", put_file("job.yaml", cases[i][0])), 2, cases[i][1]);
    assert_false(g_file_test("run", G_FILE_TEST_EXISTS));
}

TEST(a_missing_file_is_named) {
    assert_exit(sheaf("train absent.yaml"), 2, "absent.yaml: No such file");
    process *p =
        assert_exit(sheaf("train %s", put_file("job.yaml", JOB)), 2, "job.yaml:2: data.train");
    assert_contains(p->err, "rows.csv");
}

TEST(deep_nesting_is_refused) {
    char *brackets = keep(g_strnfill(100000, '['), g_free);
    assert_exit(sheaf("plan %s", put_file("job.yaml", text("loss: %s", brackets))), 2,
                "nest more than");
}

static char *repeated(const char *part, int count) {
    GString *all = g_string_new(NULL);
    for (int i = 0; i < count; i++) g_string_append(all, part);
    return keep(g_string_free(all, false), g_free);
}

TEST(a_small_file_cannot_stand_for_a_huge_job) {
    g_autoptr(GString) doubling = g_string_new("k0: &k0 {a: b}\n");
    g_autoptr(GString) directives = g_string_new(NULL);
    for (int i = 1; i < 80; i++)
        g_string_append_printf(doubling, "k%d: &k%d {<<: [*k%d, *k%d]}\n", i, i, i - 1, i - 1);
    for (int i = 0; i < 5000; i++) g_string_append_printf(directives, "%%TAG !t%d! x\n", i);
    char *long_word = repeated("word", 25000);
    const char *const cases[][2] = {
        {text("loss: [&w %s%s]", long_word, repeated(", *w", 700)), "may repeat 64 MB at most"},
        {text("%%TAG ! %s\n---\n[%s]", long_word, repeated("!a b, ", 700)), "may repeat 64 MB"},
        {doubling->str, "two million values at most"},
        {text("%s---\n" JOB, directives->str), "100 %TAG directives at most"},
        {text(JOB "#%s", repeated(long_word, 170)), "16 MB at most"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_exit(sheaf("plan %s", put_file("job.yaml", cases[i][0])), 2, cases[i][1]);
}

static json_t *loaded(const char *path) {
    g_autoptr(sheaf_job) job = must(sheaf_job_load(path, NULL, &error));
    json_auto_t *json = sheaf_job_json(job);
    return parse_json(keep(json_dumps(json, 0), free));
}

TEST(merge_keys_mean_what_they_would_written_out) {
    json_t *merged =
        loaded(put_file("job.yaml", "fast: &fast {type: sgd, lr: 0.5}\n"
                                    "calm: &calm {<<: *fast, lr: 0.25, momentum: 0.5}\n" DATA
                                    "  multi_hot: {<<: {c: '|', d: ','}, d: ';'}\n"
                                    "<<: {model: fm, loss: mse}\n"
                                    "loss: bce\n"
                                    "optimizer:\n"
                                    "  <<: [*fast, *calm]\n"
                                    "  sparse: {momentum: 0.75, <<: *calm}\n"));
    json_t *plain = loaded(
        put_file("job.yaml", DATA "  multi_hot: {c: '|', d: ';'}\nmodel: fm\n"
                                  "optimizer: {type: sgd, lr: 0.5, momentum: 0.5,\n"
                                  "            sparse: {type: sgd, lr: 0.25, momentum: 0.75}}\n"));
    assert_true(json_equal(merged, plain));
    json_t *named = loaded(put_file("job.yaml", DATA "  multi_hot: {<<: '|'}\nmodel: fm\n"));
    assert_string_equal(json_string_value(json_at(named, "data.multi_hot.<<")), "|");
}

/* Names that YAML, JSON or a shell gives a meaning to. */
static GStrv odd_names(void) {
    static const char *const names[] = {
        "a\x7f",  "b\xc2\x85 c", "\xc2\x92", "d \u2028 e", "\u2029", "\ufefff",
        "\uffff", "\U0001f33e",  "null",     "~",          "<<",     "*g",
        "&h",     "? i",         "j: k",     "#l",         "m\\n",   "1e3",
        "o'p",    "[q]",         "$(r)",     "s\x1bt",     "---",    NULL};
    g_autoptr(GStrvBuilder) all = g_strv_builder_new();
    g_strv_builder_addv(all, (const char **)names);
    g_strv_builder_add_many(all, repeated("long", 300), repeated("\xc2\x9f", 110), NULL);
    return keep(g_strv_builder_end(all), g_strfreev);
}

TEST(drafts_and_runs_keep_odd_names_paths_and_numbers) {
    const char *folder = "caf\xe9 [1]?";
    GStrv names = odd_names();
    g_autoptr(GString) rows = g_string_new(text("y,%s\n", keep(g_strjoinv(",", names), g_free)));
    for (int i = 0; i < 60; i++)
        g_string_append_printf(rows, "%d%s\n", i % 2,
                               repeated(text(",u%d|v", i % 3), (int)g_strv_length(names)));
    g_mkdir_with_parents(folder, 0777);
    char *data = text("%s/rows*.csv", folder);
    put_file("job.yaml", sheaf_ok("init '%s' --label y", put_file(data, rows->str)));
    sheaf_ok("train job.yaml --workers 2 --set train.epochs=1 --set "
             "optimizer.lr=0.30000000000000004 --set train.seed=9007199254740993");

    g_autoptr(sheaf_job) stored = must(sheaf_job_load("run/job.json", NULL, &error));
    assert_int_equal(stored->features->len, g_strv_length(names));
    for (guint i = 0; names[i]; i++)
        assert_string_equal(sheaf_feature_column(sheaf_schema_feature(stored->schema, i)),
                            names[i]);
    assert_true(g_str_has_suffix(stored->train_files[0], data));
    assert_true(stored->objective.dense.lr == 0.30000000000000004);
    assert_int_equal(stored->train.seed, 9007199254740993);
    assert_true(json_equal(loaded("run/job.json"), read_json("run/job.json")));

    char *manifests = sheaf_ok("launch run/job.json --kubernetes --dry-run");
    char *line = strstr(manifests, "job.json: \"") + strlen("job.json: ");
    g_autoptr(sheaf_document) config_map =
        must(sheaf_document_parse("ConfigMap", true, line, strcspn(line, "\n"), &error));
    put_file("mounted.json", sheaf_document_root(config_map)->text);
    assert_true(json_equal(loaded("mounted.json"), read_json("run/job.json")));
}

TEST(json_is_read_as_json_with_or_without_escapes) {
    json_t *job = json_pack("{s:{s:s, s:s, s:{}}, s:s}", "data", "train", "t", "label", "y",
                            "multi_hot", "model", "fm");
    for (GStrv name = odd_names(); *name; name++)
        json_object_set_new(json_at(job, "data.multi_hot"), *name, json_string(*name));
    for (int escaped = 0; escaped < 2; escaped++) {
        put_file("job.json", keep(json_dumps(job, escaped ? JSON_ENSURE_ASCII : 0), free));
        assert_true(json_equal(json_at(loaded("job.json"), "data.multi_hot"),
                               json_at(job, "data.multi_hot")));
    }
    json_decref(job);
}

TEST(a_folders_name_is_never_a_glob) {
    g_mkdir_with_parents("a1", 0777);
    g_mkdir_with_parents("a[1]", 0777);
    put_file("a1/rows.csv", "a,b,y\n1,2,1\n");
    assert_exit(sheaf("train '%s'", put_file("a[1]/job.yaml", JOB)), 2, "no such file");
}

TEST(overrides_are_yaml_and_are_named_in_errors) {
    put_file("job.yaml", JOB);
    assert_contains(sheaf_ok("plan job.yaml --set model.type=deepfm --set 'model.hidden=[123, 4]'"),
                    "f32[4,123]");
    assert_exit(sheaf("plan job.yaml --set train.sead=1"), 2, "--set train.sead=1: unknown key");
    assert_exit(sheaf("plan job.yaml --set train.seed"), 2, "KEY=VALUE");
    assert_exit(sheaf("plan job.yaml --workers many"), 2, "--workers");
}

TEST(a_job_saved_on_windows_means_the_same) {
    char *clean = sheaf_ok("plan %s", put_file("job.yaml", JOB));
    char *saved = keep(g_strjoinv("  \r\n", keep(g_strsplit(JOB, "\n", 0), g_strfreev)), g_free);
    assert_string_equal(sheaf_ok("plan %s", put_file("job.yaml", text("\ufeff%s", saved))), clean);
}

TEST(paths_and_globs_are_relative_to_the_job_file) {
    g_mkdir_with_parents("a [1] $x", 0777);
    put_file("a [1] $x/part-1.csv", "a,b,y\n1,2,1\n");
    put_file("a [1] $x/part-2.csv", "");
    put_file("a [1] $x/part-3.csv", "y,b,a\n0,2,1\n0,3,4\n");
    sheaf_ok("train '%s' --set 'data.train=part-*.csv' --workers 2",
             put_file("a [1] $x/job.yaml", JOB));
    assert_int_equal(summary("run", "examples"), 3);
}

TEST(the_example_jobs_can_be_planned) {
    static const char *const names[] = {"criteo", "movielens", "demo"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        assert_contains(sheaf_ok("plan '%s/%s.yaml' --workers 2 --servers 2",
                                 source_path("examples"), names[i]),
                        "Messages per step: 8 ");
}

TEST_MAIN(CASE(a_bad_job_names_file_line_and_cause), CASE(a_missing_file_is_named),
          CASE(deep_nesting_is_refused), CASE(a_small_file_cannot_stand_for_a_huge_job),
          CASE(merge_keys_mean_what_they_would_written_out),
          CASE(drafts_and_runs_keep_odd_names_paths_and_numbers),
          CASE(json_is_read_as_json_with_or_without_escapes), CASE(a_folders_name_is_never_a_glob),
          CASE(overrides_are_yaml_and_are_named_in_errors),
          CASE(a_job_saved_on_windows_means_the_same),
          CASE(paths_and_globs_are_relative_to_the_job_file), CASE(the_example_jobs_can_be_planned))
