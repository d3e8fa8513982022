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
            text("%d", 1600000000 + random_below(9000000)),
            "EUR",
            text("%d", user * user * user % 41 % 3 + item * item % 61 % 3 + age / 30),
            NULL};
        g_string_append_printf(rows, "%s\n", keep(g_strjoinv(delimiter, (char **)cells), g_free));
    }
    return put_file("ratings", rows->str);
}

static char *draft_and_run(const char *data, const char *flags, const char *train_flags) {
    static int runs;
    char *job = sheaf_ok("init '%s' %s", data, flags);
    g_mkdir_with_parents("elsewhere", 0777);
    rename("run", text("earlier%d", runs++));
    sheaf_ok("train %s %s", put_file("elsewhere/job.yaml", job), train_flags);
    return job;
}
#define draft_and_train(data, flags) draft_and_run(data, flags, "")
/* One step is enough to have every row read. */
#define draft_and_start(data, flags) draft_and_run(data, flags, "--set train.steps=1")

/* A click log whose third column is the one under test. */
typedef const char *(*cell_maker)(int row, int item, bool clicked);

static const char *write_clicks(const char *name, cell_maker make) {
    g_autoptr(GString) rows = g_string_new(text("user,item,%s,y\n", name));
    for (int row = 0; row < 1200; row++) {
        int item = random_below(40);
        bool clicked = random_below(100) < 15 + item % 5 * 12;
        g_string_append_printf(rows, "u%d,i%d,\"%s\",%d\n", random_below(30), item,
                               make(row, item, clicked), clicked);
    }
    return put_file("clicks.csv", rows->str);
}

#define CELLS(name, ...)                                                                           \
    static const char *name(int row G_GNUC_UNUSED, int item G_GNUC_UNUSED,                         \
                            bool clicked G_GNUC_UNUSED) {                                          \
        return __VA_ARGS__;                                                                        \
    }

typedef struct {
    const char *name;
    cell_maker make;
    const char *drafted; /* a part of the job */
    const char *warning; /* a part of one, or NULL for none */
} column_case;

/* A job with cells that training could refuse must take every row that it does not say it skips. */
static void check_columns(const column_case *cases, size_t count) {
    static int runs;
    for (const column_case *c = cases; c < cases + count; c++) {
        process *p = assert_exit(sheaf("init %s --label y", write_clicks(c->name, c->make)), 0,
                                 c->warning ?: "");
        assert_contains(p->out, c->drafted);
        if (!c->warning) assert_string_equal(p->err, "");
        if (g_regex_match_simple("decimal:|missing:|max_bad_rows:|weight:|time:|list|vector",
                                 p->out, 0, 0))
            sheaf_ok("train %s --set train.steps=1 --out columns%d", put_file("job.yaml", p->out),
                     runs++);
    }
}
#define CHECK_COLUMNS(...)                                                                         \
    check_columns((const column_case[]){__VA_ARGS__},                                              \
                  sizeof((const column_case[]){__VA_ARGS__}) / sizeof(column_case))

TEST(columns_are_told_apart_without_a_header) {
    char *job = draft_and_train(write_ratings("", "::"), "--label 8");
    assert_contains(job, "c1: a row id");
    assert_contains(job, "c2: {type: category}");
    assert_contains(job, "c3: {type: category}");
    assert_contains(job, "c4: {type: number, transform: standardize}");
    assert_contains(job, "c5: {type: list, separator: \"^\"}");
    assert_contains(job, "c6_weekday: {type: category, column: c6, time: weekday}");
    assert_contains(job, "c7: the same in every row");
    assert_contains(job, "loss: mse");
    assert_true(summary("run", "valid.rmse") < 0.4);
}

TEST(names_stay_text_under_a_title) {
    const char *header =
        "Export;;;;;;;\n\n;null;\"a: \"\"b\"\"\n#c\";*âge;[t];when;x\u2028y: 1;Rating\n";
    char *job = sheaf_ok("init %s --label rating", write_ratings(header, ";"));
    assert_contains(job, "\"null\": {type: category}");
    assert_contains(job, "\"a: \\\"b\\\"\\U0000000a#c\": {type: category}");
    assert_contains(job, "\"\": it has no name");
    assert_contains(job, "x y: 1: the same in every row");
    assert_string_equal(strstr(draft_and_start("rat*s", "--label 8"), "label:"),
                        strstr(job, "label:"));
    char *long_name = keep(g_strnfill(2000, 'n'), g_free);
    draft_and_start(put_file("rows", text("%s,y\nu,1\nv,0\nu,1\n", long_name)), "--label y");
}

CELLS(few_numbers, text("%d", random_below(50)))
CELLS(popular_ids, text("%d", random_below(2) ? 1 + random_below(20) * 13 : random_below(300)))
CELLS(hashed_ids, text("%d", 1000 + random_below(60) * 7919))
CELLS(ids_like_times, text("%d", 1000000007 + random_below(60) * 7919131))
CELLS(padded_ids, text("%04d", random_below(50)))
CELLS(bell_shaped, text("%d", random_below(60) + random_below(60) + random_below(60)))
CELLS(long_tailed, text("%.0f", exp(random_between(0, 14))))

TEST(ids_are_found_by_name_by_spelling_and_by_how_they_recur) {
    CHECK_COLUMNS({"shopId", few_numbers, "shopId: {type: category}", NULL},
                  {"device_type", few_numbers, "device_type: {type: category}", NULL},
                  {"x", popular_ids, "x: {type: category}", NULL},
                  {"x", hashed_ids, "x: {type: category}", NULL},
                  {"x", ids_like_times, "x: {type: category}", NULL},
                  {"x", padded_ids, "x: {type: category}", NULL},
                  {"price", popular_ids, "price: {type: number", NULL},
                  {"x", bell_shaped, "x: {type: number, transform: standardize}", NULL},
                  {"x", long_tailed, "x: {type: number, transform: log1p}", NULL});
}

CELLS(stars, text("%d", clicked ? 4 + random_below(2) : 1 + random_below(3)))
CELLS(outcome, clicked ? "opened" : "closed")
CELLS(dwell, text("%.3f", clicked ? random_between(1, 90) : 0))
CELLS(click_time, clicked ? text("%d", 1700000000 + 4000 * row) : "")
CELLS(down_sampled, clicked ? "1" : "10")
CELLS(bought, clicked && !random_below(4) ? "1" : "0")
CELLS(strong, text("%.3f", clicked + random_between(0, 1.2)))

TEST(a_column_that_gives_the_label_away_is_named) {
    CHECK_COLUMNS({"stars", stars, "#   stars: it gives", "\"stars\" is left out"},
                  {"outcome", outcome, "#   outcome: it gives", "\"outcome\" is left out"},
                  {"dwell", dwell, "#   dwell: it gives", "\"dwell\" is left out"},
                  {"click_time", click_time, "whether it is empty", "\"click_time\" is left out"},
                  {"neg_weight", down_sampled, "weight: neg_weight", "becomes data.weight"},
                  {"bought", bought, "bought: {type: number", "only where the label is 1"},
                  {"score", strong, "score: {type: number", NULL});
}

TEST(what_follows_from_an_amount_is_left_out_and_a_close_guess_at_it_stays) {
    g_autoptr(GString) rows = g_string_new("estimate,log_price,band,price\n");
    for (int i = 0; i < 1000; i++) {
        double price = random_between(100, 900);
        g_string_append_printf(rows, "%.1f,%.5f,%s,%.2f\n", price + random_between(-60, 60),
                               log(price), price > 700 ? "dear" : "cheap", price);
    }
    process *p = sheaf("init %s --label price", put_file("rows", rows->str));
    assert_exit(p, 0, "\"log_price\" is left out");
    assert_contains(p->err, "\"band\" is left out");
    assert_null(strstr(p->err, "estimate"));
}

static const char *list_of(const char *open, const char *item, const char *between,
                           const char *close) {
    GString *list = g_string_new(open);
    for (int n = 1 + random_below(4); n--;) {
        g_string_append(list, item);
        g_string_replace(list, "@", text("%d", random_below(40)), 0);
        g_string_append(list, n ? between : close);
    }
    return keep(g_string_free(list, false), g_free);
}

CELLS(python_list, list_of("[", "'t@'", ", ", "]"))
CELLS(numpy_list, list_of("[", "@", " ", "]"))
CELLS(postgres_list, list_of("{", "@", ",", "}"))
CELLS(comma_list, list_of("", "@", ",", ""))
CELLS(weighted_list, list_of("", "t@:0.5", " ", ""))
CELLS(history, list_of("", "i@", "|", ""))
CELLS(floats, text("[%.3f, %.3f, -0.5]", random_between(-1, 1), random_between(-1, 1)))
CELLS(one_short, row == 700 ? "0.5 1" : text("%.3f 0.1 %.3f", random_between(0, 1), item / 7.0))
CELLS(short_lists, row % 3 ? text("%d,%d", random_below(30), random_below(30)) : "7")
CELLS(tuples, list_of("(0, ", "@", ", ", ")"))
CELLS(sentence, text("it was number %d and a fine one", row))

TEST(lists_and_vectors_are_drafted_as_what_they_are) {
    CHECK_COLUMNS(
        {"x", python_list, "x: {type: list}", NULL}, {"x", numpy_list, "x: {type: list}", NULL},
        {"x", postgres_list, "x: {type: list}", NULL},
        {"x", comma_list, "x: {type: list, separator: \",\"}", NULL},
        {"x", weighted_list, "x: {type: list, separator: \" \", weighted: true}", NULL},
        {"x", history, "table: item", NULL}, {"x", floats, "x: {type: vector, length: 3}", NULL},
        {"x", one_short, "max_bad_rows: 1 ", "\"0.5 1\" has another length"},
        {"x", short_lists, "x: {type: list, separator: \",\"}", NULL},
        {"x", tuples, "#   x: cells such as", "are tuples"},
        {"x", sentence, "#   x: free text", NULL});
}

static const char *amount(const char *thousands, char decimal) {
    int whole = random_below(3000);
    return whole < 1000 ? text("%d%c%02d", whole, decimal, random_below(100))
                        : text("%d%s%03d%c50", whole / 1000, thousands, whole % 1000, decimal);
}

CELLS(english, amount(",", '.'))
CELLS(german, amount(".", ','))
CELLS(french, amount(" ", ','))
CELLS(dollars, text("$%s", amount(",", '.')))
CELLS(hive_nulls, row % 9 ? amount("", '.') : "\\N")
CELLS(one_word, row == 900 ? "on request" : amount("", '.'))
CELLS(many_words, row % 40 ? amount("", '.') : text("see %d", row))
CELLS(kilograms, text("%s kg", amount("", '.')))

TEST(odd_cells_leave_an_amount_an_amount) {
    CHECK_COLUMNS({"x", english, "decimal: \".\"", NULL}, {"x", german, "decimal: \",\"", NULL},
                  {"x", french, "decimal: \",\"", NULL}, {"x", dollars, "x: {type: number", NULL},
                  {"x", hive_nulls, "x: {type: number", NULL},
                  {"x", one_word, "missing: [\"on request\"]", "\"x\": it is taken for an amount"},
                  {"x", many_words, "max_bad_rows: 18 ", "such as \"see 0\""},
                  {"x", kilograms, "#   x: it seems to hold amounts", " kg\" have a unit"});
}

CELLS(ascending_times, text("%d", 1700000000 + 2000 * row))
CELLS(dates, text("%d-%02d-%02d", 2019 + random_below(4), 1 + random_below(12), 1 + row % 28))
CELLS(american_dates, text("%02d/%02d/2024", 1 + random_below(12), 1 + row % 28))

TEST(times_give_the_parts_that_recur_and_a_log_is_measured_on_its_end) {
    CHECK_COLUMNS({"ts", ascending_times, "valid_last: 0.1", NULL},
                  {"ts", ascending_times, "time: weekday}\n\n", NULL},
                  {"day", dates, "item: {type: category}\n  day_weekday:", NULL},
                  {"day", dates, "time: month}", NULL},
                  {"day", american_dates, "#   day: a time", "ISO 8601"});
}

TEST(labels_choose_the_loss_and_yes_is_positive) {
    static const char *const cases[][2] = {
        {"a,y\nu,true\nv,false\n", "loss: bce"},
        {"a,y\nu,-1\nv,1\n", "loss: bce"},
        {"a,y\nu,Y\nv,N\nu,Y\n", "label: \"y\"\n\n"},
        {"a,y\nu,cat\nv,dog\nu,cat\n", "positive: [dog]  # the label that means 1; a guess"},
        {"a,y\nu,opened\nv,not opened\nu,opened\n", "positive: [opened]"},
        {"a,y\nu,good\nv,bad\nu,good\n", "positive: [good]"},
        {"a,y\nu,J\nv,N\nu,J\n", "positive: [J]"},
        {"a,y\nu,buy\nv,none\nu,buy\n", "positive: [buy]"},
        {"a,y\nu,2\nv,1\n", "positive: [\"2\"]"},
        {"a;y\nu;0,5\nv;1,5\nu;2\n", "loss: mse"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_contains(draft_and_start(put_file("rows", cases[i][0]), "--label y"), cases[i][1]);
    assert_contains(
        draft_and_start(put_file("rows", "a,y\nK\xf6ln,1\nb,0\n"), "--label y --encoding latin1"),
        "encoding: latin1");
}

TEST(labels_of_any_offset_and_scale_train_as_centred_ones_do) {
    static const double forms[][2] = {{0, 1}, {500, 1}, {3e6, 2e5}, {0, 1e-5}, {4e12, 1e11}};
    for (size_t k = 0; k < G_N_ELEMENTS(forms); k++) {
        g_autoptr(GString) rows = g_string_new("area,street,y\n");
        for (int i = 0; i < 1000; i++) {
            double area = random_between(-1, 1);
            int street = random_below(10);
            double y = area + street % 3 - 1 + random_between(-0.2, 0.2);
            g_string_append_printf(rows, "%.1f,s%d,%.9g\n", 9000 + 4000 * area, street,
                                   forms[k][0] + forms[k][1] * y);
        }
        draft_and_run(put_file("rows", rows->str), "--label y", "--set train.epochs=10");
        assert_true(summary("run", "valid.rmse") < 0.17 * forms[k][1]); /* the noise is 0.115 */
    }
}

TEST(a_total_under_the_rows_is_pointed_out_and_skipped) {
    g_autoptr(GString) rows = g_string_new("Who,What,Outcome\nuser,price,y\n");
    for (int i = 0; i < 30; i++) g_string_append_printf(rows, "u%d,$%d.50,%d\n", i % 5, i, i % 2);
    process *p =
        sheaf("init %s --label y", put_file("rows", g_string_append(rows, "Total,,15\n")->str));
    assert_exit(p, 0, "a label such as \"15\" will be skipped");
    assert_exit(sheaf("train %s", put_file("job.yaml", p->out)), 0, "rows:33: column \"y\"");
}

TEST(one_odd_first_row_decides_neither_the_format_nor_the_header) {
    static const char *const cases[][3] = {
        {"1\n0 3:1 4:2\n1 2:1\n", "", "format: libsvm"},
        {"3 9\n0 1:3:1\n1 0:2:1\n1 0:2:1\n", "", "format: libffm"},
        {"1\t12:30\n0\tnoon\n1\tnoon\n0\tdusk\n", "--label 1", "columns: [label, c2]"},
        {"a,unknown,0.5\na,3,1.5\nb,4,2.5\n", "--label 3", "columns: [c1, c2, label]"},
        {"# who what\n  1   2.5  1\n 10  12.5  0\n", "--label 3", "columns: [c1, c2, label]"},
        {"\"a\" \"y\"\n\"1\" \"u\" 1\n\"2\" \"v\" 0\n", "--label y", "a: {type: category}"},
        {"# a,y\nu,1\nv,0\n", "--label y", "a: {type: category}"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_contains(draft_and_start(put_file("rows", cases[i][0]), cases[i][1]), cases[i][2]);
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

TEST(census_incomes_and_ratings_without_a_header_reach_their_references) {
    skip_if_sanitized();
    draft_and_train(data_path("data/adult/adult.data"), "--label 15");
    assert_true(summary("run", "valid.auc") > 0.913 - 0.01);
    const char *ratings = get_file(data_path("data/movielens/ratings.csv"));
    draft_and_train(put_file("ratings", strchr(ratings, '\n') + 1), "--label 3");
    assert_true(summary("run", "valid.rmse") < 0.860 + 0.01);
}

TEST(every_real_format_trains_as_it_is) {
    static const struct {
        const char *file, *flags, *finds;
        int rows;
    } cases[] = {
        {"adult/adult.test", "--label 15", "max_bad_rows: 1", 16281},
        {"movielens/movies.csv", "--label movieId", "genres: {type: list, separator: \"|\"}", 9742},
        {"movietweetings/ratings.dat", "--label 3", "c1: {type: category}", 100000},
        {"formats/criteoTab.gz", "--label 1", "c15: {type: category}", 1000},
        {"formats/deepctr_criteo_sample.csv", "--label label", "I13: {type: number", 200},
        {"formats/taobao_tiny_train_sample.csv", "--label clk", "sequence: {type: list", 100},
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
          CASE(ids_are_found_by_name_by_spelling_and_by_how_they_recur),
          CASE(a_column_that_gives_the_label_away_is_named),
          CASE(what_follows_from_an_amount_is_left_out_and_a_close_guess_at_it_stays),
          CASE(lists_and_vectors_are_drafted_as_what_they_are),
          CASE(odd_cells_leave_an_amount_an_amount),
          CASE(times_give_the_parts_that_recur_and_a_log_is_measured_on_its_end),
          CASE(labels_choose_the_loss_and_yes_is_positive),
          CASE(labels_of_any_offset_and_scale_train_as_centred_ones_do),
          CASE(a_total_under_the_rows_is_pointed_out_and_skipped),
          CASE(one_odd_first_row_decides_neither_the_format_nor_the_header),
          CASE(what_cannot_be_drafted_is_refused_with_the_cause),
          CASE(census_incomes_and_ratings_without_a_header_reach_their_references),
          CASE(every_real_format_trains_as_it_is))
