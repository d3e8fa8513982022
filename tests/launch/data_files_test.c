/* Data files as people save them, and as they break. */
#include <stdio.h>

#include "tests/support/program.h"

#define CLEAN "city,age,y\nOslo,1.5,1\nSão Paulo,0,0\n,260,1\n"

static process *train_on(const char *rows, const char *flags) {
    static int runs;
    put_file("rows.csv", rows);
    put_file("job.yaml", "data: {train: rows.csv, label: y, categorical: city, numeric: age}\n"
                         "model: {type: fm}\n"
                         "train: {epochs: 2}\n");
    rename("run", text("earlier%d", runs++));
    return sheaf("train job.yaml %s", flags);
}

static char *model_from(const char *rows, const char *flags) {
    assert_exit(train_on(rows, flags), 0, "");
    return sheaf_ok("predict run rows.csv --raw");
}

TEST(saved_variants_give_the_clean_files_model) {
    static const char *const variants[][2] = {
        {"\ufeffcity,age,y\r\nOslo,1.5,1\r\nSão Paulo,0,0\r\n,260,1", ""},
        {"city,age,y\rOslo,1.5,1\rSão Paulo,0,0\r,260,1\r", ""},
        {"city\tage\ty\nOslo\t1.5\t1\nSão Paulo\t\t0\n\t260.0\t1\n", ""},
        {"city;age;y\nOslo;1,5;1\nSão Paulo;NA;0\n;260;1\n;;\n", ""},
        {"city::age::y\nOslo::1.5::1\nSão Paulo::?::-1\n::260::1\n", ""},
        {"Export of May\n\n Y | City | AGE \nTRUE | Oslo | 1.5\n\nfalse|São Paulo|0\ntrue||2.6e2\n",
         ""},
        {"\"city\",note,age,y\n\"Oslo\",\"a, \"\"b\"\"\nc\",\"1.5\",1\nSão "
         "Paulo,,0,0\n\"\",,260,1\n",
         ""},
        {"Oslo,1.5,1\nSão Paulo,0,0\n,260,1\n", "--set data.columns=[city,age,y]"},
        {"city,age,y\nOslo,1.5,hit\nSão Paulo,0,miss\n,260,hit\n", "--set data.positive=hit"},
        {"city,age,y\nOslo,1.5,1\nS\xe3o Paulo,0,0\n,260,1\n", "--set data.encoding=windows-1252"},
        {"city,age,y\nOslo,1.5,1\nSa\u0303o Paulo,0,0\n,260,1\n", ""},
        {"city age y\nOslo 1.5 1\n\"São Paulo\" 0 0\n 260 1\n", ""},
        {"  city        age  y\n  Oslo        1.5  1 \n\"São Paulo\"\t0    0\n  \"\"        260    "
         "1\n",
         ""},
        {"Oslo\0011.5\001t\nSão Paulo\001\\N\001f\n\001260\001t\n",
         "--set data.columns=[city,age,y]"},
        {"sep=;\n# made in May\nOslo;1,5;ja\nSão Paulo;-;nein\n# and one more\n;260;ja\n",
         "--set data.columns=[city,age,y]"},
        {"# city,age,y\nOslo,1.5,Y\nSão Paulo,<NA>,N\n,260,Y\n", ""},
        {"city,age,y\nOslo,1.5,on,\nSão Paulo,false,off,\n,260,on,\n", ""},
        {"city,age,y,\nOslo,1.5,1\nSão Paulo,0,0\n,260,1\n", ""},
        {"\"city\",\"age\",\"y\"\n\"a\",Oslo,1.5,1\n\"b\",São Paulo,0,0\n\"c\",,260,1\n", ""},
        {" city | age | y\n------+-----+---\n Oslo | 1.5 | t\n São Paulo | 0 | f\n | 260 | t\n",
         ""},
        {"note,city,age,y\n\"5\\\", \\\"a\\\"\",Oslo,1.5,1\na\\,b\\\nc,São "
         "Paulo,0,0\n\"\\\\\",,260,1\n",
         ""},
        {"note\tcity\tage\ty\n\"a\nb\"\tOslo\t1.5\t1\n\"5\tSão Paulo\t0\t0\n\t\t260\t1\n", ""},
        {"city,age,y\nOslo,\"1,50 €\",1\nSão Paulo,unknown,0\n,260,1\n",
         "--set 'data.decimal=\",\"' --set data.missing=unknown"},
        {"city#age#y\nOslo#1.5#1\nSão Paulo#0#0\n#260#1\n", "--set 'data.delimiter=\"#\"'"},
    };
    char *clean = model_from(CLEAN, "");
    for (size_t i = 0; i < G_N_ELEMENTS(variants); i++)
        expect(g_str_equal(model_from(variants[i][0], variants[i][1]), clean), "differs: %s",
               variants[i][0]);
}

TEST(a_bad_row_names_file_line_and_cause) {
    static const char *const cases[][2] = {
        {CLEAN "Rome,1\n", "rows.csv:5: the row has 2 cells, but there are 3 columns"},
        {CLEAN "Rome,1,2,1\n", "rows.csv:5: the row has 4 cells"},
        {CLEAN "\n\nRome,old,1\n", "rows.csv:7: column \"age\": \"old\" is not a number"},
        {CLEAN "\"a\nb\",1,1\nRome,1e39,1\n", "rows.csv:7: column \"age\": \"1e39\" is too large"},
        {CLEAN "Rome,\"1,5\",1\n", "rows.csv:5: column \"age\": \"1,5\" has a comma"},
        {CLEAN "Rome,1,4\n", "rows.csv:5: column \"y\": \"4\" is not 0 or 1"},
        {CLEAN "Rome,1,\n", "rows.csv:5: column \"y\": the label is empty"},
        {CLEAN "\"Rome,1,1\nBern,1,1\n", "rows.csv:5: a cell opens with a quote"},
        {CLEAN "K\xf6ln,1,1\n", "rows.csv:5: the text is not UTF-8"},
        {"city;age;y\nA;1,5;1\nB;1.234;0\n", "rows.csv:3: a number has a point"},
        {CLEAN "Rome,\"1,234\",1\n", "\"1,234\" has a comma, which may part decimals or thousands"},
        {"city,age,y\nA,1,1,\nB,2,0,\nC,3,0,\nD,1,5,0\n", "rows.csv:5: the row has 4 cells"},
        {"city,age,y\nA,1,5,1\nB,2,5,0\n", "rows.csv:2: the row has 4 cells"},
        {"city,years,y\nOslo,1,1\n", "rows.csv:1: the header has no column \"age\""},
        {"city,age,age,y\nOslo,1,1,1\n", "rows.csv:1: two columns are named \"age\""},
        {"Oslo,1,1\n", "list its columns in data.columns"},
        {"city,age,y\n", "has no rows to train on"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        assert_exit(train_on(cases[i][0], "--workers 2"), 2, cases[i][1]);
        assert_false(g_file_test("run", G_FILE_TEST_EXISTS));
    }
}

TEST(a_cell_is_the_same_however_its_quotes_and_delimiters_are_escaped) {
    char *doubled = model_from("city,age,y\n\"5\"\", a\\b\",1,1\nB,2,0\n", "");
    static const char *const others[] = {"city,age,y\n\"5\\\", a\\b\",1,1\nB,2,0\n",
                                         "city,age,y\n5\"\\, a\\b,1,1\nB,2,0\n"};
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        assert_string_equal(sheaf_ok("predict run %s --raw", put_file("other.csv", others[i])),
                            doubled);
}

TEST(predict_answers_every_line_among_the_rows_or_names_it) {
    model_from(CLEAN, "");
    process *p =
        sheaf("predict run %s", put_file("ask.csv", "city,age\nOslo,1\n,\n\n# a\nOslo,1\n,\n\n"));
    series got = predictions_in(assert_exit(p, 0, "ask.csv:4: the line is empty")->out);
    assert_int_equal(got.count, 3);
    assert_true(got.values[0] == got.values[2] && got.values[0] != got.values[1]);
    assert_contains(p->err, "ask.csv:5:");
    assert_contains(p->err, "ask.csv:7:");
    assert_null(strstr(p->err, "ask.csv:8:"));

    model_from(CLEAN, "--set data.numeric=[]");
    p = sheaf("predict run %s", put_file("ask.csv", "city\nOslo\n\nOslo\n\"\"\n\n"));
    assert_int_equal(predictions_in(p->out).count, 4);
    assert_string_equal(p->err, "");
}

TEST(bad_rows_are_skipped_and_reported_up_to_the_limit) {
    const char *rows = CLEAN "x\nRome,1,1\nx\n";
    process *p = assert_exit(train_on(rows, "--set data.max_bad_rows=2"), 0, "rows.csv:5:");
    assert_contains(p->err, "rows.csv:7:");
    assert_int_equal(summary("run", "examples"), 2 * 4);
    assert_exit(train_on(rows, "--set data.max_bad_rows=1"), 2, "one more bad row than");
}

TEST(an_overlong_row_is_refused) {
    char *endless = keep(g_strnfill(17 << 20, 'x'), g_free);
    assert_exit(train_on(text(CLEAN "%s,1,1\n", endless), ""), 2, "16 MiB");
}

TEST(a_weight_of_two_counts_like_a_repeated_row) {
    const char *flags = "--set data.weight=w --set 'optimizer={type: sgd, lr: 0.1}'";
    series twice = predictions_in(model_from("city,age,y,w\nA,1,1,1\nB,2,0,1\nA,1,1,1\n", flags));
    series heavy = predictions_in(model_from("city,age,y,w\nA,1,1,2\nB,2,0,1\nA,1,0,0\n", flags));
    assert_true(largest_gap(twice, heavy) < 1e-7);
}

TEST(standardizing_removes_a_columns_unit_and_offset) {
    const char *flags = "--set data.numeric_transform=standardize";
    series small = predictions_in(model_from("city,age,y\nA,1,1\nB,2,0\nA,6,0\n", flags));
    series large = predictions_in(model_from("city,age,y\nA,5100,1\nB,5200,0\nA,5600,0\n", flags));
    assert_true(largest_gap(small, large) < 1e-7);
    series alone =
        predictions_in(sheaf_ok("predict run --raw %s", put_file("one.csv", "city,age\nB,5200\n")));
    assert_close(alone.values[0], large.values[1], 1e-7);
}

TEST(held_out_rows_are_not_trained_on) {
    write_click_job(1000);
    sheaf_ok("train job.yaml --set data.valid_fraction=0.2");
    assert_int_equal(summary("run", "examples"), 800);
    assert_int_equal(summary("run", "valid.rows"), 200);
}

TEST(a_changed_file_is_read_anew) {
    char *before = model_from(CLEAN, "");
    command_ok("cp -p rows.csv stamp");
    put_file("rows.csv", "city,age,y\nOslo,1.5,0\nSão Paulo,0,1\n,260,0\n");
    command_ok("touch -r stamp rows.csv");
    sheaf_ok("train job.yaml --out other");
    assert_string_not_equal(sheaf_ok("predict other rows.csv --raw"), before);
    command_ok("cp stamp rows.csv");
    sheaf_ok("train job.yaml --out resumed --set train.epochs=1");
    put_file("rows.csv", CLEAN "Rome,x,1\n");
    assert_exit(sheaf("train job.yaml --out resumed --resume"), 2, "rows.csv:5");
}

static process *train_on_features(const char *format, const char *rows, const char *flags) {
    static int runs;
    put_file("rows.txt", rows);
    put_file(
        "job.yaml",
        text("data: {train: rows.txt, format: %s}\nmodel: deepfm\ntrain: {epochs: 3}\n", format));
    rename("run", text("features%d", runs++));
    return sheaf("train job.yaml %s", flags);
}

TEST(libsvm_and_libffm_read_as_their_tools_write_them) {
    static const char *const alike[][3] = {
        {"libsvm", "1 3:1 7:0.5\n0 4:2\n1\n",
         "# made by hand\r\n+1\tqid:9 003:1.0  7:5e-1 # a\r\n\r\n-1 4:2 5:0 \r\n1"},
        {"libffm", "1 0:3:1 2:7:0.5 2:8:1\n0 1:4:2\n", "1 2:7:.5 0:3:1 2:8:1\n-1 1:4:2\n"}};
    for (size_t i = 0; i < G_N_ELEMENTS(alike); i++) {
        assert_exit(train_on_features(alike[i][0], alike[i][1], ""), 0, "");
        char *clean = sheaf_ok("predict run rows.txt");
        assert_exit(train_on_features(alike[i][0], alike[i][2], ""), 0, "");
        assert_string_equal(sheaf_ok("predict run rows.txt"), clean);
        assert_exit(train_on_features(alike[i][0], alike[i][2],
                                      "--workers 2 --set cluster.micro_batches=2"),
                    0, "");
        assert_true(largest_gap(predictions_in(sheaf_ok("predict run rows.txt")),
                                predictions_in(clean)) < 1e-5);
    }
    series unlabelled =
        predictions_in(sheaf_ok("predict run %s", put_file("new.txt", "1:4:2 9:9:9\n")));
    assert_close(unlabelled.values[0], predictions_in(sheaf_ok("predict run rows.txt")).values[1],
                 1e-7);

    assert_exit(train_on_features("libsvm", "1 3:1\n0 1:4:2\n", ""), 2,
                "rows.txt:2: \"1:4:2\" is not index:value");
    assert_exit(train_on_features("libsvm", "1 3:true\n", ""), 0, "");
    assert_exit(train_on_features("libsvm", "1 3:true\n0 4:1\n",
                                  "--set data.cell_rules=1 --set data.max_bad_rows=1"),
                0, "\"3:true\" is not index:value, as in libsvm; row skipped");
    assert_exit(train_on_features("libffm", "1 3:1\n", ""), 2, "is not field:index:value");
    assert_exit(train_on_features("libsvm", "3:1\n", ""), 2, "does not start with a label");
    assert_exit(train_on_features("libffm", "1 3:1:1\n", "--set data.fields=3"), 2,
                "past data.fields");
    assert_exit(train_on_features("libsvm", "1\n", "--set data.numeric=x"), 2,
                "data.numeric needs columns");
}

TEST_MAIN(CASE(saved_variants_give_the_clean_files_model),
          CASE(a_bad_row_names_file_line_and_cause),
          CASE(a_cell_is_the_same_however_its_quotes_and_delimiters_are_escaped),
          CASE(predict_answers_every_line_among_the_rows_or_names_it),
          CASE(bad_rows_are_skipped_and_reported_up_to_the_limit), CASE(an_overlong_row_is_refused),
          CASE(a_weight_of_two_counts_like_a_repeated_row),
          CASE(standardizing_removes_a_columns_unit_and_offset),
          CASE(held_out_rows_are_not_trained_on), CASE(a_changed_file_is_read_anew),
          CASE(libsvm_and_libffm_read_as_their_tools_write_them))
