#include "tests/support/program.h"

#define DATA "data:\n  train: rows.csv\n  label: y\n  categorical: [a, b]\n"
#define JOB DATA "model: {type: fm}\n"

TEST(a_bad_job_names_file_line_and_cause) {
    static const char *const cases[][2] = {
        {JOB "train:\n  epoch: 3\n",
         "job.yaml:7: unknown key \"train.epoch\"; did you mean \"train.epochs\""},
        {JOB "train: {batch: 4x}\n", "job.yaml:6: train.batch must be a number"},
        {JOB "train: {batch: 0}\n", "job.yaml:6: train.batch must be at least 1"},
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
          CASE(deep_nesting_is_refused), CASE(overrides_are_yaml_and_are_named_in_errors),
          CASE(a_job_saved_on_windows_means_the_same),
          CASE(paths_and_globs_are_relative_to_the_job_file), CASE(the_example_jobs_can_be_planned))
