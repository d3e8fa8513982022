#include "data/cells/number.h"
#include "data/reader.h"
#include "data/text/record.h"
#include "tests/support/program.h"

TEST(numbers_read_as_strtod_reads_them) {
    for (int round = 0; round < 20000; round++) {
        double x = random_between(-1, 1) * pow(10, random_below(16) - 4);
        char digits[64];
        g_snprintf(digits, sizeof digits, round % 4 ? "%.*f" : "%.*g", random_below(12), x);
        double value = 0;
        assert_int_equal(sheaf_cell_number(sheaf_cell_of(digits), &value, &(char){0}),
                         SHEAF_NUMBER);
        assert_close(value, strtod(digits, NULL), 0);
    }
    const char *const bad[] = {"1.2.3", "+", "1e", "0x10", "inf", "12 kg", "1e999"};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_int_equal(sheaf_cell_number(sheaf_cell_of(bad[i]), &(double){0}, &(char){0}),
                         SHEAF_NOT_A_NUMBER);
}

/* NaN stands for a text that is refused. */
TEST(amounts_read_where_they_are_certain_or_the_decimal_mark_is_known) {
    static const struct {
        const char *text;
        double certain, with_point, with_comma;
    } cases[] = {{"1,234.50", 1234.5, 1234.5, NAN},
                 {"1.234,50", 1234.5, NAN, 1234.5},
                 {"-1\u202f234,50 €", -1234.5, NAN, -1234.5},
                 {"1'234.50", 1234.5, 1234.5, NAN},
                 {"1 234 567", 1234567, 1234567, 1234567},
                 {"12,34,567", 1234567, 1234567, NAN},
                 {"$1,234", NAN, 1234, 1.234},
                 {"1.234", 1.234, 1.234, 1234},
                 {"0.125", 0.125, 0.125, NAN},
                 {"\u22127.5%", -0.075, -0.075, NAN},
                 {"TRUE", 1, 1, 1},
                 {"1,23,4", NAN, NAN, NAN},
                 {"1234,567.5", NAN, NAN, NAN},
                 {"1,234 567", NAN, NAN, NAN},
                 {"12 34", NAN, NAN, NAN},
                 {"$5%", NAN, NAN, NAN}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        sheaf_cell cell = sheaf_cell_of(cases[i].text);
        double expected[] = {cases[i].certain, cases[i].with_point, cases[i].with_comma};
        for (int k = 0; k < 3; k++) {
            double value = 0;
            sheaf_number_kind kind = k ? sheaf_cell_number_with_mark(cell, ".,"[k - 1], &value)
                                       : sheaf_cell_number(cell, &value, &(char){0});
            expect(kind == SHEAF_NUMBER ? value == expected[k] : isnan(expected[k]),
                   "%s, read in way %d, gives %g", cases[i].text, k, value);
        }
    }
}

TEST(keys_tell_apart_columns_and_leading_zeros_but_not_a_zero_fraction) {
    uint64_t seed = sheaf_table_seed("item");
    uint64_t key = sheaf_cell_key(sheaf_cell_of("260"), seed);
    assert_true(key == sheaf_cell_key(sheaf_cell_of("260.0"), seed));
    assert_true(key != sheaf_cell_key(sheaf_cell_of("0260"), seed));
    assert_true(key != sheaf_cell_key(sheaf_cell_of("260"), sheaf_table_seed("user")));
}

static bool collect_keys(sheaf_encoder *piece, const char *file G_GNUC_UNUSED, void *keys,
                         GError **error G_GNUC_UNUSED) {
    for (size_t r = 0; r < piece->count; r++)
        g_array_append_vals(keys, piece->rows->data + r * piece->options.schema->stride, 1);
    return true;
}

/* The file spans several pieces, so quoted line breaks fall across their borders. */
TEST(quoted_cells_survive_parsing_on_any_number_of_threads) {
    enum { ROWS = 150000 };
    static const char *const bits[][2] = {
        {"a", "a"}, {",", ","}, {"\"", "\"\""}, {"\n", "\n"}, {"\r\n", "\r\n"}};
    g_autoptr(GString) file = g_string_new("id,y\n");
    g_autoptr(GArray) expected = g_array_new(false, false, sizeof(uint64_t));
    for (int row = 0; row < ROWS; row++) {
        g_autoptr(GString) plain = g_string_new("<");
        g_string_append(file, "\"<");
        for (int n = random_below(20); n--;) {
            int bit = random_below(G_N_ELEMENTS(bits));
            g_string_append(plain, bits[bit][0]);
            g_string_append(file, bits[bit][1]);
        }
        g_string_append(file, ">\",1\n");
        uint64_t key = sheaf_cell_key(sheaf_cell_of(g_string_append_c(plain, '>')->str),
                                      sheaf_table_seed("id"));
        g_array_append_val(expected, key);
    }
    put_file("rows.csv", file->str);
    g_autoptr(sheaf_schema) schema = sheaf_schema_new(1);
    sheaf_schema_add(schema, (sheaf_feature){.type = &sheaf_feature_category, .name = "id"});
    assert_true(sheaf_schema_arrange(schema, &(sheaf_schema_fault){0}));
    sheaf_format_options format = {.format = &sheaf_format_delimited};
    for (int threads = 1; threads <= 3; threads += 2) {
        g_autoptr(GArray) keys = g_array_new(false, false, sizeof(uint64_t));
        sheaf_reader reader = {.schema = schema, .format = &format, .threads = threads};
        must(sheaf_reader_read(&reader, (char *[]){"rows.csv", NULL}, collect_keys, keys, &error));
        assert_int_equal(keys->len, ROWS);
        assert_true(!memcmp(keys->data, expected->data, ROWS * sizeof(uint64_t)));
    }
}

static char *random_text(const char *const *bits, int kinds, int length) {
    GString *made = g_string_new(NULL);
    while (length--) g_string_append(made, bits[random_below(kinds)]);
    return keep(g_string_free(made, false), g_free);
}

TEST(the_fast_splitter_agrees_with_the_plain_one) {
    static const char *const bits[] = {"a",  "12", "word", "a longer cell", ",", ",", "\t", " ",
                                       "\n", "\r", "\"",   "\u00a0"};
    int fast = 0;
    for (int round = 0; round < 3000; round++) {
        char *at = random_text(bits, round % 2 ? 10 : 12, 80);
        const char *end = at + strlen(at);
        sheaf_dialect dialect = sheaf_dialect_of((const char *[]){",", "\t", " "}[round % 3]);
        sheaf_cell a[4];
        sheaf_cell b[4];
        sheaf_record x = sheaf_record_split(&dialect, at, end, a, 4);
        sheaf_record y = sheaf_record_split_plain(&dialect, at, end, b, 4);
        assert_true(x.end == y.end && x.cells == y.cells && x.lines == y.lines &&
                    x.empty == y.empty && x.problem == y.problem);
        for (size_t i = 0; i < MIN(x.cells, 4); i++)
            assert_true(a[i].length == b[i].length && !memcmp(a[i].text, b[i].text, a[i].length));
        fast += x.ascii;
    }
    assert_true(fast > 1000 || !fast); /* there is none without SSE2 */
}

TEST(the_csv_spectrum_cases_give_their_cells) {
    GDir *cases = keep(g_dir_open(data_path("data/csv-spectrum/csvs"), 0, NULL), g_dir_close);
    sheaf_dialect comma = sheaf_dialect_of(",");
    g_autoptr(GString) scratch = g_string_new(NULL);
    int count = 0;
    for (const char *name; (name = g_dir_read_name(cases)); count++) {
        const char *at = get_file(data_path(text("data/csv-spectrum/csvs/%s", name)));
        const char *end = at + strlen(at);
        json_t *rows = read_json(
            data_path(text("data/csv-spectrum/json/%.*s.json", (int)strlen(name) - 4, name)));
        sheaf_cell names[8];
        sheaf_cell cells[8];
        at = sheaf_record_split(&comma, at, end, names, 8).end;
        for (size_t r = 0; r < json_array_size(rows); r++) {
            sheaf_record record = sheaf_record_split(&comma, at, end, cells, 8);
            assert_int_equal(record.cells, json_object_size(json_array_get(rows, r)));
            for (size_t c = 0; c < record.cells; c++) {
                sheaf_cell cell = sheaf_record_plain_cell(record, cells[c], scratch);
                json_t *wanted = json_at(json_array_get(rows, r),
                                         text("%.*s", (int)names[c].length, names[c].text));
                assert_string_equal(text("%.*s", (int)cell.length, cell.text),
                                    json_string_value(wanted));
            }
            at = record.end;
        }
        assert_ptr_equal(at, end);
    }
    assert_true(count > 10);
}

TEST_MAIN(CASE(numbers_read_as_strtod_reads_them),
          CASE(amounts_read_where_they_are_certain_or_the_decimal_mark_is_known),
          CASE(keys_tell_apart_columns_and_leading_zeros_but_not_a_zero_fraction),
          CASE(quoted_cells_survive_parsing_on_any_number_of_threads),
          CASE(the_fast_splitter_agrees_with_the_plain_one),
          CASE(the_csv_spectrum_cases_give_their_cells))
