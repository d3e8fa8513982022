#include "ps/table.h"

#include <unistd.h>

#include "base/random.h"
#include "graph/ops/ops.h"
#include "tests/support/test.h"

enum { WIDTH = 4 };

static sheaf_table *new_table(const char *name, uint64_t seed) {
    sheaf_variable_spec spec = {.name = name,
                                .seed = seed,
                                .width = WIDTH,
                                .slots = 1,
                                .initial_state = 0.5F,
                                .scale = 2,
                                .random = WIDTH - 1};
    return keep(sheaf_table_new(&spec, NULL), sheaf_table_free);
}

static float *row_of(sheaf_table *table, uint64_t key) {
    float *row = NULL;
    must(sheaf_table_locate(table, &key, 1, &row, NULL, &error));
    return row;
}

static float first_weight(const sheaf_table *table, uint64_t key, bool training) {
    float weights[WIDTH];
    sheaf_table_read(table, &key, 1, training ? SHEAF_READ_TO_TRAIN : SHEAF_READ_TO_EVALUATE,
                     weights);
    return weights[0];
}

TEST(every_key_keeps_its_own_row_as_the_table_grows) {
    enum { KEYS = 1500000 }; /* enough for the index to split, and its halves again */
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
        assert_true(keys[(int)*(const float *)entry.row] == entry.key);
    assert_int_equal(visited, KEYS);
}

TEST(a_visit_spreads_its_first_keys_over_all_hashes) {
    enum { KEYS = 200000, BUCKETS = 4 };
    sheaf_table *table = new_table("t", 1);
    for (uint64_t key = 0; key < KEYS; key++) row_of(table, key);
    int counts[BUCKETS] = {0};
    sheaf_table_cursor cursor = {0};
    sheaf_table_entry entry;
    for (int i = 0; i < KEYS / 10 && sheaf_table_next(table, &cursor, &entry); i++)
        counts[sheaf_below((uint32_t)sheaf_mix(entry.key), BUCKETS)]++;
    for (int i = 0; i < BUCKETS; i++)
        assert_in_range(counts[i], KEYS / 20 / BUCKETS, KEYS / 5 / BUCKETS);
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

static sheaf_table *limited_table(size_t width, int admit_after, int evict_after) {
    sheaf_variable_spec spec = {.name = "t",
                                .width = width,
                                .scale = 1,
                                .random = 1,
                                .admit_after = (uint32_t)admit_after,
                                .evict_after = (uint32_t)evict_after};
    return keep(sheaf_table_new(&spec, NULL), sheaf_table_free);
}

static sheaf_table *copy_by_entries(const sheaf_table *table, int admit_after, int evict_after) {
    sheaf_table *copy = limited_table(WIDTH, admit_after, evict_after);
    sheaf_table_cursor cursor = {0};
    for (sheaf_table_entry entry; sheaf_table_next(table, &cursor, &entry);)
        must(sheaf_table_restore(copy, &entry, &error));
    return copy;
}

/* An update adds 1 to a row's second weight, which starts at 0. */
static void update_all(sheaf_table *table, const uint64_t *keys, size_t count) {
    g_autofree float **rows = g_new(float *, count + 1);
    must(sheaf_table_locate(table, keys, count, rows, NULL, &error));
    for (size_t i = 0; i < count; i++)
        if (rows[i]) rows[i][1]++;
    sheaf_table_advance(table);
}

TEST(admission_and_eviction_follow_a_plain_count) {
    enum { KEYS = 20000, STEPS = 60 };
    for (int round = 0; round < 12; round++) {
        int admit = 1 + round % 3;
        int evict = (int[]){0, 1, 3, 11}[round % 4];
        sheaf_table *table = limited_table(WIDTH, admit, evict);
        int *seen = keep(g_malloc0(KEYS * sizeof *seen), g_free);
        int *idle = keep(g_malloc0(KEYS * sizeof *idle), g_free);
        uint64_t *keys = keep(g_malloc(KEYS * sizeof *keys), g_free);
        for (int step = 0; step < STEPS; step++) {
            size_t count = 0;
            size_t rows = 0;
            int odds = 1 + random_below(12);
            for (int key = 0; key < KEYS; key++) {
                float weights[WIDTH];
                sheaf_table_read(table, &(uint64_t){key}, 1, SHEAF_READ_TO_TRAIN, weights);
                assert_true(weights[1] == MAX(seen[key] - admit + 1, 0) &&
                            (weights[0] != 0) == (seen[key] + 1 >= admit));
                bool used = !random_below(odds);
                if (used) keys[count++] = key;
                idle[key] = used ? 0 : idle[key] + 1;
                seen[key] = evict && idle[key] >= evict ? 0 : seen[key] + used;
                rows += seen[key] >= admit;
            }
            update_all(table, keys, count);
            assert_int_equal(sheaf_table_count(table).rows, rows);
            if (step == STEPS / 2) table = copy_by_entries(table, admit, evict);
        }
    }
}

static double resident_megabytes(void) {
    return g_ascii_strtod(strchr(get_file("/proc/self/statm"), ' '), NULL) * getpagesize() / 1e6;
}

/* Each step has `count` keys that no other has. */
static void stream(sheaf_table *table, int steps, size_t count, uint64_t *next) {
    static uint64_t keys[4096];
    static float *rows[4096];
    for (int step = 0; step < steps; step++) {
        for (size_t i = 0; i < count; i++) keys[i] = (*next)++;
        must(sheaf_table_locate(table, keys, count, rows, NULL, &error));
        sheaf_table_advance(table);
    }
}

TEST(memory_levels_off_under_eviction_and_goes_back) {
    enum { LIFE = 100, COUNT = 2000, FLOATS = 128 };
    const double live = LIFE * COUNT * FLOATS * 4 / 1e6;
    sheaf_table *table = limited_table(FLOATS, 1, LIFE);
    uint64_t next = 0;
    double before = resident_megabytes();
    stream(table, 2 * LIFE, COUNT, &next);
    double full = resident_megabytes() - before;
    assert_true(full > live && full < 1.5 * live);
    stream(table, 6 * LIFE, COUNT, &next);
    assert_true(resident_megabytes() - before < 1.1 * full);
    stream(table, 2 * LIFE, 1, &next);
    assert_true(resident_megabytes() - before < 0.2 * full);
}

TEST(an_id_that_waits_costs_far_less_than_a_row) {
    enum { STEPS = 250, COUNT = 4000, FLOATS = 64 };
    sheaf_table *table = limited_table(FLOATS, 2, 0);
    double before = resident_megabytes();
    stream(table, STEPS, COUNT, &(uint64_t){0});
    assert_int_equal(sheaf_table_count(table).waiting, STEPS * COUNT);
    assert_true((resident_megabytes() - before) * 1e6 / (STEPS * COUNT) < 32);
}

TEST_MAIN(CASE(admission_and_eviction_follow_a_plain_count),
          CASE(memory_levels_off_under_eviction_and_goes_back),
          CASE(an_id_that_waits_costs_far_less_than_a_row),
          CASE(every_key_keeps_its_own_row_as_the_table_grows),
          CASE(a_visit_spreads_its_first_keys_over_all_hashes),
          CASE(the_extreme_keys_have_a_server_and_a_row),
          CASE(a_lookup_changes_nothing_and_foretells_the_first_value),
          CASE(first_values_are_normal))
