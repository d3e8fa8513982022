/* From a raw file to a job that trains as it stands. */
#include "tests/support/program.h"

/* Ratings by user and item, which are numbers whose order means nothing. */
static const char *write_ratings(const char *header, const char *delimiter) {
    g_autoptr(GString) rows = g_string_new(header);
    for (int i = 0; i < 3000; i++) {
        int user = random_below(40);
        int item = random_below(60);
        int age = 18 + random_below(50);
        const char *cells[] = {
            text("%d", i + 1),
            text("%d", user),
            text("%d", item),
            text("%d", age),
            text("t%d^t%d", random_below(9), random_below(9)),
            text("%d", 1600000000 + 77 * i),
            "EUR",
            text("%d", user * user * user % 41 % 3 + item * item % 61 % 3 + age / 30),
            NULL};
        g_string_append_printf(rows, "%s\n", keep(g_strjoinv(delimiter, (char **)cells), g_free));
    }
    return put_file("ratings", rows->str);
}

static char *draft_and_train(const char *data, const char *flags) {
    static int runs;
    char *job = sheaf_ok("init '%s' %s", data, flags);
    g_mkdir_with_parents("elsewhere", 0777);
    rename("run", text("earlier%d", runs++));
    sheaf_ok("train %s", put_file("elsewhere/job.yaml", job));
    return job;
}

TEST(columns_are_told_apart_without_a_header) {
    char *job = draft_and_train(write_ratings("", "::"), "--label 8");
    assert_contains(job, "numeric: [c4]");
    assert_contains(job, "categorical: [c2, c3]");
    assert_contains(job, "multi_hot: {c5: \"^\"}");
    assert_contains(job, "c1: a row id");
    assert_contains(job, "c6: a time");
    assert_contains(job, "c7: the same in every row");
    assert_contains(job, "loss: mse");
    assert_true(summary("run", "valid.rmse") < 0.4);
}

TEST(names_stay_text_under_a_title) {
    const char *header = "Export;;;;;;;\n\n;null;\"a: \"\"b\"\"\n#c\";*âge;[t];when;x;Rating\n";
    char *job = sheaf_ok("init %s --label rating", write_ratings(header, ";"));
    assert_contains(job, "categorical: [\"null\", \"a: \\\"b\\\"\\U0000000a#c\"]");
    assert_contains(job, "\"\": it has no name");
    assert_string_equal(strstr(draft_and_train("rat*s", "--label 8"), "label:"),
                        strstr(job, "label:"));
}

TEST(labels_choose_the_loss) {
    static const char *const cases[][2] = {{"a,y\nu,true\nv,false\n", "loss: bce"},
                                           {"a,y\nu,-1\nv,1\n", "loss: bce"},
                                           {"a,y\nu,miss\nv,hit\nu,miss\n", "positive: [hit]"},
                                           {"a,y\nu,2\nv,1\n", "positive: [\"2\"]"},
                                           {"a;y\nu;0,5\nv;1,5\nu;2\n", "loss: mse"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_contains(draft_and_train(put_file("rows", cases[i][0]), "--label y"), cases[i][1]);
    assert_contains(
        draft_and_train(put_file("rows", "a,y\nK\xf6ln,1\nb,0\n"), "--label y --encoding latin1"),
        "encoding: latin1");
}

TEST(a_total_and_a_unit_are_pointed_out) {
    g_autoptr(GString) rows = g_string_new("Who,What,Outcome\nuser,price,y\n");
    for (int i = 0; i < 30; i++) g_string_append_printf(rows, "u%d,$%d.50,%d\n", i % 5, i, i % 2);
    process *p =
        sheaf("init %s --label y", put_file("rows", g_string_append(rows, "Total,,15\n")->str));
    assert_exit(p, 0, "column price is left out");
    assert_exit(sheaf("train %s", put_file("job.yaml", p->out)), 2, "rows:33: column \"y\"");
}

TEST(what_cannot_be_drafted_is_refused_with_the_cause) {
    static const char *const cases[][3] = {
        {"a,y\nu,1\n", "", "needs --label"},
        {"a,label\nu,1\n", "--label lable", "the nearest in the top row is \"label\""},
        {"a,y\nu,1\n", "--label 3", "a position from 1 to 2"},
        {"a,y\nu,red\nv,green\nw,blue\n", "--label y", "must have numbers or two classes"},
        {"a,y\nu,1\nu,0\n", "--label y", "no column is left"},
        {"a,y\nK\xf6ln,1\n", "--label y", "rows:2: the text is not UTF-8"},
        {"a,y\n", "--label y", "has no rows"},
        {"", "--label y", "has no rows"},
        {"just\nwords\n", "--label 1", "has cells between"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_string_equal(
            assert_exit(sheaf("init %s %s", put_file("rows", cases[i][0]), cases[i][1]), 2,
                        cases[i][2])
                ->out,
            "");
}

TEST(census_incomes_and_ratings_reach_their_references) {
    draft_and_train(data_path("data/adult/adult.data"), "--label 15");
    assert_true(summary("run", "valid.auc") > 0.913 - 0.01);
    draft_and_train(data_path("data/movielens/ratings.csv"), "--label rating");
    assert_true(summary("run", "valid.rmse") < 0.860 + 0.01);
}

TEST(every_real_format_trains_as_it_is) {
    static const struct {
        const char *file, *flags, *finds;
        int rows;
    } cases[] = {
        {"adult/adult.test", "--label 15", "max_bad_rows: 1", 16281},
        {"movielens/movies.csv", "--label movieId", "{genres: \"|\"}", 9742},
        {"movietweetings/ratings.dat", "--label 3", "categorical: [c1, c2]", 100000},
        {"formats/criteoTab.gz", "--label 1", "categorical: [c15,", 1000},
        {"formats/deepctr_criteo_sample.csv", "--label label", "I12, I13]", 200},
        {"formats/taobao_tiny_train_sample.csv", "--label clk", "{click_sequence: \"^\"}", 100},
        {"formats/agaricus_test.libsvm", "", "format: libsvm", 1611},
        {"formats/criteo_small_train.libffm", "", "format: libffm", 200},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        char *data = data_path(text("data/%s", cases[i].file));
        char *job = sheaf_ok("init '%s' %s", data, cases[i].flags);
        assert_contains(job, cases[i].finds);
        sheaf_ok("train %s --set train.epochs=1 --out run%zu", put_file("job.yaml", job), i);
        int rows = cases[i].rows;
        assert_int_equal(summary(text("run%zu", i), "examples") +
                             summary(text("run%zu", i), "valid.rows"),
                         rows);
    }
}

TEST_MAIN(CASE(columns_are_told_apart_without_a_header), CASE(names_stay_text_under_a_title),
          CASE(labels_choose_the_loss), CASE(a_total_and_a_unit_are_pointed_out),
          CASE(what_cannot_be_drafted_is_refused_with_the_cause),
          CASE(census_incomes_and_ratings_reach_their_references),
          CASE(every_real_format_trains_as_it_is))
