#include "base/sorter.h"

#include "tests/support/test.h"

static gint by_bytes(gconstpointer a, gconstpointer b) {
    return g_bytes_compare(*(GBytes *const *)a, *(GBytes *const *)b);
}

/* Records of few letters are often equal, or start with one another. */
TEST(records_come_out_in_order_however_little_memory_there_is) {
    for (size_t memory = 64; memory < 1 << 22; memory *= 8) {
        g_autoptr(sheaf_sorter) sorter = sheaf_sorter_new(memory);
        g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
        for (int left = random_below(3000); left; left--) {
            uint8_t record[14];
            uint32_t length = 1 + (uint32_t)random_below(sizeof record);
            for (uint32_t i = 0; i < length; i++) record[i] = random_below(4) ? 0 : UINT8_MAX;
            sheaf_sorter_add(sorter, record, length);
            g_ptr_array_add(all, g_bytes_new(record, length));
        }
        g_ptr_array_sort(all, by_bytes);
        for (int pass = 0; pass < 2; pass++) {
            must(sheaf_sorter_start(sorter, &error));
            uint32_t length = 0;
            for (guint i = 0; i < all->len; i++) {
                const char *record = sheaf_sorter_next(sorter, &length);
                assert_int_equal(length, g_bytes_get_size(all->pdata[i]));
                assert_memory_equal(record, g_bytes_get_data(all->pdata[i], NULL), length);
            }
            assert_null(sheaf_sorter_next(sorter, &length));
        }
    }
}

TEST_MAIN(CASE(records_come_out_in_order_however_little_memory_there_is))
