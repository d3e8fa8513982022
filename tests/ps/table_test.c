#include "ps/table.h"

#include "graph/ops/ops.h"
#include "tests/support/test.h"

enum { WIDTH = 4 };

static sheaf_table *new_table(const char *name, uint64_t seed) {
    sheaf_variable_spec spec = {name,
                                seed,
                                .width = WIDTH,
                                .slots = 1,
                                .initial_state = 0.5F,
                                .scale = 2,
                                .random = WIDTH - 1};
    return keep(sheaf_table_new(&spec), sheaf_table_free);
}

static float *row_of(sheaf_table *table, uint64_t key) {
    float *row = NULL;
    must(sheaf_table_locate(table, &key, 1, &row, &error));
    return row;
}

static float first_weight(const sheaf_table *table, uint64_t key, bool training) {
    float weights[WIDTH];
    sheaf_table_read(table, &key, 1, training ? SHEAF_READ_TO_TRAIN : SHEAF_READ_TO_EVALUATE,
                     weights);
    return weights[0];
}

TEST(every_key_keeps_its_own_row_as_the_table_grows) {
    enum { KEYS = 300000 };
    sheaf_table *table = new_table("t", 1);
    uint64_t *keys = keep(g_malloc(KEYS * sizeof *keys), g_free);
    for (uint64_t i = 0; i < KEYS; i++) {
        keys[i] = i % 3 == 0 ? i : i % 3 == 1 ? i << 40 : random_bits();
        row_of(table, keys[i])[0] = (float)i;
    }
    assert_int_equal(sheaf_table_count(table).rows, KEYS);
    for (int i = 0; i < KEYS; i++) assert_close(first_weight(table, keys[i], false), i, 0);
    int visited = 0;
    sheaf_table_cursor cursor = {0};
    for (sheaf_table_entry entry; sheaf_table_next(table, &cursor, &entry); visited++)
        assert_true(keys[(int)entry.row[0]] == entry.key);
    assert_int_equal(visited, KEYS);
}

TEST(the_extreme_keys_have_a_server_and_a_row) {
    const uint64_t keys[] = {0, 1ULL << 63, UINT64_MAX};
    for (int servers = 3; servers <= 7; servers += 4) {
        sheaf_table *shards[7];
        for (int s = 0; s < servers; s++) shards[s] = new_table("t", 1);
        for (int i = 0; i < 3; i++) {
            assert_in_range(sheaf_shard_of(keys[i], servers), 0, servers - 1);
            row_of(shards[sheaf_shard_of(keys[i], servers)], keys[i])[0] = (float)(i + 1);
        }
        for (int i = 0; i < 3; i++)
            assert_close(first_weight(shards[sheaf_shard_of(keys[i], servers)], keys[i], false),
                         i + 1, 0);
    }
}

TEST(a_lookup_changes_nothing_and_foretells_the_first_value) {
    sheaf_table *table = new_table("t", 1);
    float foretold = first_weight(table, 42, true);
    assert_close(first_weight(table, 42, false), 0, 0);
    assert_int_equal(sheaf_table_count(table).rows, 0);
    row_of(table, 7);
    const float *row = row_of(table, 42);
    assert_true(row[0] == foretold && foretold != 0);
    assert_true(row[WIDTH - 1] == 0 && row[WIDTH] == 0.5F);
    assert_true(first_weight(new_table("t", 2), 42, true) != foretold);
    assert_true(first_weight(new_table("u", 1), 42, true) != foretold);
}

TEST(first_values_are_normal) {
    enum { KEYS = 100000 };
    sheaf_table *table = new_table("t", 1);
    double moments[5] = {0};
    for (uint64_t key = 0; key < KEYS; key++) {
        double x = first_weight(table, key, true) / 2;
        for (int power = 1; power <= 4; power++) moments[power] += pow(x, power) / KEYS;
    }
    assert_close(moments[1], 0, 0.015);
    assert_close(moments[2], 1, 0.02);
    assert_close(moments[4], 3, 0.05);
}

TEST_MAIN(CASE(every_key_keeps_its_own_row_as_the_table_grows),
          CASE(the_extreme_keys_have_a_server_and_a_row),
          CASE(a_lookup_changes_nothing_and_foretells_the_first_value),
          CASE(first_values_are_normal))
