/* Jobs with several tasks: what is refused, and what holds as it does for one label. */
#include <signal.h>

#include "tests/support/program.h"

static void write_task_job(void) {
    static const char *const genres[] = {"drama", "Comedy", "", "other", "drama"};
    GString *rows = g_string_new("user,price,clicked,bought,genre,none\n");
    for (int i = 0; i < 600; i++)
        g_string_append_printf(rows, "u%d,%d,%d,%s,%s,\n", i % 35, i % 4, i % 7 < 3,
                               i % 3 ? (random_below(2) ? "1" : "0") : "", genres[i % 5]);
    put_file("rows.csv", keep(g_string_free(rows, false), g_free));
    put_file("job.yaml", "data: {train: rows.csv, valid_fraction: 0.3, categorical: [user],\n"
                         "       numeric: [price]}\n"
                         "tasks:\n"
                         "  click: clicked\n"
                         "  buy: {label: bought, weight: 2}\n"
                         "  genre: {loss: softmax, classes: [drama, comedy, other]}\n"
                         "model: {type: mmoe, hidden: [16], tower: [8], embedding_dim: 4}\n"
                         "optimizer: {lr: 0.02}\n"
                         "train: {batch: 60, log_every: 1}\n");
}

static void assert_same_results(const char *run, const char *other) {
    assert_true(largest_gap(losses_of(run), losses_of(other)) == 0);
    assert_string_equal(sheaf_ok("predict %s rows.csv", run),
                        sheaf_ok("predict %s rows.csv", other));
}

TEST(keys_that_contradict_tasks_are_refused) {
    static const char *const cases[][2] = {
        {"data.label=clicked", "data.label cannot go with tasks"},
        {"loss=mse", "loss cannot go with tasks"},
        {"model.type=fm", "has no hidden layers"},
        {"model.hidden=[]", "experts need a layer"},
        {"model.output_scale=2", "is for a model of one output, but the tasks need 5"},
        {"tasks.genre.classes=[a]", "must list from 2 to 1000"},
        {"tasks.genre.classes=[1,1.0]", "which are one class"},
        {"tasks.genre.positive=drama", "cannot go with loss: softmax"},
        {"tasks.buy.classes=[a,b]", "needs loss: softmax"},
        {"tasks.buy.output=y", "needs model.onnx"},
        {"tasks.buy.weight=-1", "at least 0"},
        {"tasks.buy.lable=x", "did you mean"},
        {"tasks.buy.label=price", "which tasks.buy.label already has"},
        {"tasks.a:b=clicked", "in its name"},
        {"'tasks={a: {label: clicked, weight: 0}}'", "nothing would train"},
        {"'features.f={type: category, column: genre}'", "which is the label"},
        {"data.format=libsvm --set data.numeric=[] --set data.categorical=[]",
         "tasks needs columns"},
        {"tasks=null --set data.label=genre --set loss=softmax", "give it under tasks"},
        {"tasks.genre.classes=[drama,other]",
         "rows.csv:3: column \"genre\": \"Comedy\" is not one of"},
        {"tasks.buy.label=genre", "its task's \"positive\""},
    };
    write_task_job();
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_exit(sheaf("train job.yaml --out run%zu --set %s", i, cases[i][0]), 2, cases[i][1]);
}

TEST(one_task_trains_as_a_label_does) {
    write_task_job();
    sheaf_ok("train job.yaml --set model.type=fm --set 'tasks={prediction: clicked}' --out task");
    sheaf_ok("train job.yaml --set model.type=fm --set tasks=null --set data.label=clicked");
    assert_same_results("task", "run");
    assert_true(summary("task", "valid.tasks.prediction.auc") == summary("run", "valid.auc"));
}

TEST(a_task_without_labels_is_reported_and_does_no_harm) {
    write_task_job();
    assert_exit(
        sheaf("train job.yaml --set tasks.buy.label=none --set train.epochs=20 "
              "--set model.hidden=[64] --set model.tower=[64] --set model.embedding_dim=16"),
        0, "no training row has a label; check tasks.buy.label");
    json_t *tasks = json_at(parse_json(sheaf_ok("eval run rows.csv")), "tasks");
    assert_true(json_is_null(json_at(tasks, "buy.loss")));
    assert_int_equal(number(tasks, "genre.rows"), 480);
    assert_true(number(tasks, "genre.accuracy") > 0.95 && number(tasks, "click.auc") > 0.95);
    put_file("new.csv", "price,user\n");
    assert_string_equal(sheaf_ok("predict run new.csv --keep user"),
                        "user,click,buy,genre:drama,genre:comedy,genre:other\n");
}

TEST(early_stopping_and_resuming_go_by_the_whole_loss) {
    write_task_job();
    const char *job = "train job.yaml --set train.early_stopping=2";
    sheaf_ok("%s --set train.epochs=500 --out whole", job);
    assert_true(summary("whole", "best_step") < summary("whole", "steps"));
    double sum = 0;
    for (const char *const *task = (const char *[]){"click", "buy", "buy", "genre", NULL}; *task;
         task++)
        sum += summary("whole", text("valid.tasks.%s.loss", *task)) *
               summary("whole", text("valid.tasks.%s.rows", *task));
    assert_close(summary("whole", "valid.loss"), sum / summary("whole", "valid.rows"), 1e-9);

    sheaf_ok("%s --set train.epochs=2", job);
    assert_exit(sheaf("%s --resume --set tasks.buy.weight=3", job), 2,
                "tasks.buy must keep its place");
    assert_exit(sheaf("%s --resume --set model.experts=3", job), 2, "it must stay 4");
    sheaf_ok("%s --set train.epochs=500 --resume", job);
    assert_same_results("run", "whole");
}

static bool has_recovered(int times) {
    json_t *now = parse_json(sheaf_ok("status run"));
    return g_str_equal(json_string_value(json_at(now, "state")), "training") &&
           number(now, "recoveries") >= times;
}

TEST(kills_change_no_bit) {
    write_task_job();
    const char *job = "train job.yaml --workers 3 --servers 2 --set train.epochs=1000000 "
                      "--set model.dropout=0.1 --set train.checkpoint_every=5";
    process *running = start("%s", job);
    await(steps_logged("run") > 10);
    for (int i = 0; i < 2; i++) {
        kill(pid_of("run", i ? "server" : "worker", 1), SIGKILL);
        await(has_recovered(i + 1));
    }
    sheaf_ok("stop run");
    assert_exit(finish(running), 0, "Recovered");
    sheaf_ok("%s --set train.steps=%d --out calm", job, (int)summary("run", "steps"));
    assert_same_results("run", "calm");
}

TEST(other_ways_to_split_give_one_processs_answer) {
    static const char *const ways[] = {
        "--workers 2 --set 'cluster.placement={\"task1/*\": \"worker:1\"}'",
        "--workers 2 --set 'cluster.cuts=[[features]]'",
        "--workers 2 --set cluster.fusion=none",
        "--workers 2 --set cluster.consistency=bounded --set cluster.staleness=0",
    };
    write_task_job();
    sheaf_ok("train job.yaml");
    for (size_t i = 0; i < G_N_ELEMENTS(ways); i++) {
        const char *run = text("split%zu", i);
        sheaf_ok("train job.yaml --out %s %s", run, ways[i]);
        assert_true(largest_gap(losses_of("run"), losses_of(run)) < 1e-4);
        assert_close(summary(run, "valid.loss"), summary("run", "valid.loss"), 1e-4);
    }
}

TEST_MAIN(CASE(keys_that_contradict_tasks_are_refused), CASE(one_task_trains_as_a_label_does),
          CASE(a_task_without_labels_is_reported_and_does_no_harm),
          CASE(early_stopping_and_resuming_go_by_the_whole_loss), CASE(kills_change_no_bit),
          CASE(other_ways_to_split_give_one_processs_answer))
