#include "tests/support/test.h"
#include "worker/input/cell.h"
#include "worker/input/reader.h"

static sheaf_cell cell_of(const char *chars) {
    return (sheaf_cell){chars, (uint32_t)strlen(chars), false};
}

TEST(numbers_read_as_strtod_reads_them) {
    for (int round = 0; round < 20000; round++) {
        double x = random_between(-1, 1) * pow(10, random_below(16) - 4);
        char digits[64];
        g_snprintf(digits, sizeof digits, round % 4 ? "%.*f" : "%.*g", random_below(12), x);
        double value = 0;
        assert_int_equal(sheaf_cell_number(cell_of(digits), &value, &(char){0}), SHEAF_NUMBER);
        assert_close(value, strtod(digits, NULL), 0);
    }
    const char *const bad[] = {"1.2.3", "-", ".", "1e", "0x10", "inf", "12 kg", "1e999"};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_int_equal(sheaf_cell_number(cell_of(bad[i]), &(double){0}, &(char){0}),
                         SHEAF_NOT_A_NUMBER);
}

TEST(keys_tell_apart_columns_and_leading_zeros_but_not_a_zero_fraction) {
    uint64_t seed = sheaf_column_seed("item");
    uint64_t key = sheaf_cell_key(cell_of("260"), seed);
    assert_true(key == sheaf_cell_key(cell_of("260.0"), seed));
    assert_true(key != sheaf_cell_key(cell_of("0260"), seed));
    assert_true(key != sheaf_cell_key(cell_of("260"), sheaf_column_seed("user")));
}

static bool collect_keys(sheaf_piece *piece, void *keys, GError **error G_GNUC_UNUSED) {
    for (size_t r = 0; r < piece->rows; r++)
        g_array_append_vals(keys, piece->data->data + r * piece->layout.stride, 1);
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
        uint64_t key =
            sheaf_cell_key(cell_of(g_string_append_c(plain, '>')->str), sheaf_column_seed("id"));
        g_array_append_val(expected, key);
    }
    put_file("rows.csv", file->str);
    char *none[] = {NULL};
    sheaf_data_options options = {.label = "y",
                                  .categorical = (char *[]){"id", NULL},
                                  .numeric = none,
                                  .multi_hot = none,
                                  .separators = none};
    for (int threads = 1; threads <= 3; threads += 2) {
        g_autoptr(GArray) keys = g_array_new(false, false, sizeof(uint64_t));
        sheaf_reader reader = {.options = &options, .labelled = true, .threads = threads};
        must(sheaf_reader_read(&reader, "rows.csv", collect_keys, keys, &error));
        assert_int_equal(keys->len, ROWS);
        assert_true(!memcmp(keys->data, expected->data, ROWS * sizeof(uint64_t)));
    }
}

TEST_MAIN(CASE(numbers_read_as_strtod_reads_them),
          CASE(keys_tell_apart_columns_and_leading_zeros_but_not_a_zero_fraction),
          CASE(quoted_cells_survive_parsing_on_any_number_of_threads))
