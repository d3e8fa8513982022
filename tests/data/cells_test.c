/* What cells mean as ids, lists and times. */
#include "data/cells/key.h"
#include "data/cells/list.h"
#include "data/cells/time.h"
#include "tests/support/test.h"

static char *category(const char *cell, sheaf_cell_rules rules) {
    return keep(sheaf_cell_category(sheaf_cell_of(cell), rules), g_free);
}

TEST(a_whole_number_is_one_id_however_it_is_typed_or_printed) {
    static const char *const formats[] = {"%.0f", "%.0f.", "%.2f", "%.18e", "%.16E"};
    for (int round = 0; round < 3000; round++) {
        int64_t id = (int64_t)random_bits() >> (11 + random_below(53));
        uint64_t key = sheaf_cell_key(sheaf_cell_of_integer(id), 5);
        assert_true(key == sheaf_cell_key(sheaf_cell_of_real((double)id), 5));
        for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
            char printed[64];
            g_snprintf(printed, sizeof printed, formats[i], (double)id);
            expect(key == sheaf_cell_key(sheaf_cell_of(printed), 5), "%s is another id", printed);
        }
    }
    assert_string_equal(category("1e+05", SHEAF_CELL_RULES_2), "100000");
    assert_string_equal(category("1.2345678E7", SHEAF_CELL_RULES_2), "12345678");
}

TEST(other_text_is_an_id_as_it_stands) {
    static const char *const cells[] = {"12345e10", "1e10", "2.55e+01", "1.5e-03", "1.0e+999",
                                        "0260",     "1.e",  "a.0e+01",  "-",       "1,000"};
    for (size_t i = 0; i < G_N_ELEMENTS(cells); i++)
        assert_string_equal(category(cells[i], SHEAF_CELL_RULES_2), cells[i]);
    assert_string_equal(category("7.0e+00", SHEAF_CELL_RULES_1), "7.0e+00");
    assert_string_equal(category("7.", SHEAF_CELL_RULES_1), "7.");
}

TEST(many_cells_hash_as_each_alone_does) {
    static const char *const bits[] = {"1", "0", "00", "a", "-", ".", ",", "e+", "word", "e\u0301"};
    for (int round = 0; round < 20000; round++) {
        g_autoptr(GString) id = g_string_new(NULL);
        for (int n = random_below(9); n--;)
            g_string_append(id, bits[random_below(round % 2 ? 8 : 10)]);
        sheaf_cell cell = sheaf_cell_of(id->str);
        sheaf_hashes alone = sheaf_cell_hashes(cell, 5, SHEAF_CELL_RULES_2);
        sheaf_hashes fast = {0};
        assert_int_equal(sheaf_cells_hashes(&cell, 1, 1, 5, SHEAF_CELL_RULES_2, &fast), 1);
        expect(fast.key == alone.key && fast.spelling == alone.spelling, "%s differs", id->str);
    }
}

/* The items, each followed by a slash; or the problem. */
static const char *items_of(const char *cell, sheaf_cell_rules rules) {
    g_autoptr(GArray) items = g_array_new(false, false, sizeof(sheaf_cell));
    g_autoptr(GStringChunk) copies = g_string_chunk_new(64);
    const char *problem = sheaf_cell_items(sheaf_cell_of(cell), "|", rules, items, copies);
    g_autoptr(GString) all = g_string_new(NULL);
    for (guint i = 0; i < items->len; i++) {
        sheaf_cell_append(all, g_array_index(items, sheaf_cell, i));
        g_string_append_c(all, '/');
    }
    return problem ?: text("%s", all->str);
}

TEST(lists_are_read_as_their_writers_print_them) {
    static const char *const cases[][2] = {
        {"a| b||c ", "a/b/c/"},
        {"[1, 2]", "1/2/"},
        {"[ 1  2\n  3]", "1/2/3/"},
        {"{1,NULL,2}", "1/2/"},
        {"[]", ""},
        {"['a', \"it's\", None, 'None']", "a/it's/None/"},
        {"['a b' 'c]']", "a b/c]/"},
        {"[Sci Fi, Children's]", "Sci Fi/Children's/"},
        {"{a,\"b, \\\"c\\\"\"}", "a/b, \"c\"/"},
        {"[\"caf\\u00e9\", \"\\ud83d\\ude00\", 'x\\xe9\\ty']", "café/😀/xé\ty/"},
        {"[a]|[b]", "[a]/[b]/"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_string_equal(items_of(cases[i][0], SHEAF_CELL_RULES_2), cases[i][1]);
    assert_string_equal(items_of("[1|2]", SHEAF_CELL_RULES_1), "[1/2]/");
    assert_contains(items_of("[[1], [2]]", SHEAF_CELL_RULES_2), "list of lists");
    assert_contains(items_of("[1 2 3 ... 8 9]", SHEAF_CELL_RULES_2), "numpy has shortened");
    assert_contains(items_of("['a', 'b]", SHEAF_CELL_RULES_2), "does not close");
}

TEST(a_damaged_list_is_read_within_its_bounds) {
    static const char letters[] = "[]{}'\"\\, |ud8x:.1";
    g_autoptr(GArray) items = g_array_new(false, false, sizeof(sheaf_cell));
    g_autoptr(GStringChunk) copies = g_string_chunk_new(64);
    for (int round = 0; round < rounds(20000, 2000000); round++) {
        size_t length = 2 + (size_t)random_below(14);
        g_autofree char *cell = g_malloc(length);
        for (size_t i = 0; i < length; i++) cell[i] = letters[random_below(sizeof letters - 1)];
        cell[0] = '[';
        cell[length - 1] = ']';
        sheaf_cell_items(sheaf_cell_span(cell, length), "|", SHEAF_CELL_RULES_2, items, copies);
        for (guint i = 0; i < items->len; i++) {
            sheaf_cell item = g_array_index(items, sheaf_cell, i);
            assert_true(item.length && g_utf8_validate_len(item.text, item.length, NULL));
        }
        sheaf_cell_elements(sheaf_cell_span(cell, length), NULL, items);
        assert_true(items->len <= length);
    }
}

static int64_t seconds_of(sheaf_cell cell) {
    int64_t seconds = 0;
    assert_int_equal(sheaf_cell_time(cell, &seconds), SHEAF_NUMBER);
    return seconds;
}

TEST(a_time_is_the_same_in_every_unit_and_zone) {
    for (int round = 0; round < 2000; round++) {
        int64_t seconds = (int64_t)(random_between(2e8, 9e9) * (round % 4 ? 1 : -0.2));
        g_autoptr(GTimeZone) zone = g_time_zone_new_offset((random_below(96) - 48) * 900);
        g_autoptr(GDateTime) utc = g_date_time_new_from_unix_utc(seconds);
        g_autoptr(GDateTime) local = g_date_time_to_timezone(utc, zone);
        g_autofree char *iso = g_date_time_format(local, round % 2 ? "%FT%T.5%:z" : "%F %T %z");
        g_autofree char *plain = g_date_time_format(utc, "%F %T");
        assert_int_equal(seconds_of(sheaf_cell_of(iso)), seconds);
        assert_int_equal(seconds_of(sheaf_cell_of(plain)), seconds);
        for (int64_t unit = 1; unit <= 1000000000 && seconds > 0; unit *= 1000)
            assert_int_equal(seconds_of(sheaf_cell_of_integer(seconds * unit + unit - 1)), seconds);
    }
    assert_int_equal(seconds_of(sheaf_cell_of("1970-01-02")), 86400);
    static const char *const bad[] = {"2023-02-29", "01/02/2024", "2024-01-01 9:30 PM", "noon"};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_int_equal(sheaf_cell_time(sheaf_cell_of(bad[i]), &(int64_t){0}), SHEAF_NOT_A_NUMBER);
}

TEST_MAIN(CASE(a_whole_number_is_one_id_however_it_is_typed_or_printed),
          CASE(many_cells_hash_as_each_alone_does), CASE(other_text_is_an_id_as_it_stands),
          CASE(lists_are_read_as_their_writers_print_them),
          CASE(a_damaged_list_is_read_within_its_bounds),
          CASE(a_time_is_the_same_in_every_unit_and_zone))
