/* Rows in bf16, and rows that spill to disk. */
#include "ps/table.h"
#include "tests/support/test.h"

enum { WIDTH = 5, FLOATS = 2 * WIDTH };

static sheaf_table *table_of(sheaf_variable_spec spec, sheaf_spill *spill) {
    spec.name = "table";
    spec.width = spec.random = WIDTH;
    spec.slots = 1;
    spec.scale = 1;
    return keep(sheaf_table_new(&spec, spill), sheaf_table_free);
}

static void add_to_rows(sheaf_table *table, const uint64_t *keys, size_t count, float amount) {
    g_autofree float **rows = g_new(float *, count);
    must(sheaf_table_locate(table, keys, count, rows, NULL, &error));
    for (size_t i = 0; i < count; i++)
        for (int at = 0; rows[i] && at < FLOATS; at++) rows[i][at] += amount;
    sheaf_table_advance(table);
}

/* The second table starts late, and must take its share of the memory from the first. */
TEST(tables_that_spill_keep_the_bits_of_those_that_do_not) {
    enum { LIMIT = 80000, STEPS = 300, KEYS = 200, FREQUENT = 150 };
    for (int kind = 0; kind < 4; kind++) {
        sheaf_variable_spec spec = {.is_bf16 = kind % 2,
                                    .admit_after = kind / 2 * 2,
                                    .evict_after = (uint32_t)(kind / 2 * 200)};
        sheaf_spill *spill = keep(must(sheaf_spill_new(LIMIT, "cold", &error)), sheaf_spill_unref);
        sheaf_table *tables[2][2] = {{table_of(spec, spill), table_of(spec, NULL)},
                                     {table_of(spec, spill), table_of(spec, NULL)}};
        for (int step = 0; step < 2 * STEPS; step++) {
            sheaf_table **pair = tables[step > STEPS && step % 2];
            if (step == 2 * STEPS - 50) spill->hits = spill->misses = 0;
            uint64_t keys[KEYS];
            for (int i = 0; i < KEYS; i++)
                keys[i] = (uint64_t)(i < FREQUENT ? i + KEYS * 1000 * (1 + (step > STEPS / 2))
                                                  : i + KEYS * random_below(300));
            float rows[2][KEYS * FLOATS];
            for (int i = 0; i < 2; i++) {
                add_to_rows(pair[i], keys, KEYS, (float)step / 7);
                sheaf_table_read(pair[i], keys, KEYS, SHEAF_READ_WHOLE, rows[i]);
            }
            assert_memory_equal(rows[0], rows[1], sizeof rows[0]);
            assert_true(spill->hot_bytes <= LIMIT);
        }
        assert_true(spill->row_bytes > LIMIT && spill->misses);
        assert_true(spill->hits > 2 * spill->misses);
        assert_string_equal(g_dir_read_name(keep(g_dir_open("cold", 0, NULL), g_dir_close)) ?: "",
                            "");
    }
}

/* At 1, bf16 has steps of 1/128, so rounding to the nearest would lose each of these updates. */
TEST(updates_too_small_for_bf16_add_up_and_depend_on_the_step) {
    enum { KEYS = 400, STEPS = 250 };
    uint64_t keys[KEYS];
    for (uint64_t i = 0; i < KEYS; i++) keys[i] = i;
    float rows[3][KEYS * FLOATS];
    for (int run = 0; run < 3; run++) {
        sheaf_table *table = table_of((sheaf_variable_spec){.is_bf16 = true}, NULL);
        sheaf_table_set_step(table, run / 2);
        add_to_rows(table, keys, KEYS, 1);
        for (int step = 0; step < STEPS; step++) add_to_rows(table, keys, KEYS, 0.001F);
        sheaf_table_read(table, keys, KEYS, SHEAF_READ_WHOLE, rows[run]);
    }
    for (int at = WIDTH; at < FLOATS; at++) {
        double sum = 0;
        for (int i = 0; i < KEYS; i++) sum += rows[0][i * FLOATS + at];
        assert_close(sum / KEYS, 1.25, 0.01);
    }
    assert_memory_equal(rows[0], rows[1], sizeof rows[0]);
    assert_memory_not_equal(rows[0], rows[2], sizeof rows[0]);
}

TEST_MAIN(CASE(tables_that_spill_keep_the_bits_of_those_that_do_not),
          CASE(updates_too_small_for_bf16_add_up_and_depend_on_the_step))
