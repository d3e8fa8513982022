/* Rows come back from segments as they went in, wherever the segments and the sets are cut. */
#include "data/batch.h"
#include "tests/support/test.h"

/* Row n has the id n, and n % 3 items that count on from 10 n. */
static void append_rows(sheaf_row_set_writer *writer, const sheaf_schema *schema, int count) {
    for (int first = 0, length = 0; first < count; first += length) {
        length = 1 + random_below(count - first);
        g_autofree guint8 *rows = g_malloc0((size_t)length * schema->stride);
        g_autoptr(GArray) items = g_array_new(false, false, sizeof(uint64_t));
        for (int n = first; n < first + length; n++) {
            guint8 *row = rows + (size_t)(n - first) * schema->stride;
            *(uint64_t *)row = (uint64_t)n;
            *(uint64_t *)(row + schema->first_item_offset) = items->len;
            *(uint32_t *)(row + sheaf_schema_feature(schema, 1)->offset) = n % 3;
            for (int i = 0; i < n % 3; i++) g_array_append_val(items, (uint64_t){10 * n + i});
        }
        must(sheaf_row_set_append(writer, "a.csv", rows, (size_t)length, (void *)items->data,
                                  &error));
    }
}

TEST(a_batch_has_its_rows_across_segments) {
    g_autoptr(sheaf_schema) schema = sheaf_schema_new(1);
    sheaf_schema_add(schema, (sheaf_feature){.type = &sheaf_feature_category, .name = "id"});
    sheaf_schema_add(schema, (sheaf_feature){.type = &sheaf_feature_list, .name = "tags"});
    assert_true(sheaf_schema_arrange(schema, &(sheaf_schema_fault){0}));
    for (int round = 0; round < 60; round++) {
        int count = 1 + random_below(60);
        int first = random_below(count);
        g_autoptr(sheaf_row_set_writer) writer =
            sheaf_row_set_writer_new(sheaf_disk(), ".", "all", schema, 1 + random_below(20));
        append_rows(writer, schema, count);
        must(sheaf_row_set_publish(writer, "all", first, count - first, &error));
        g_autoptr(sheaf_row_set) rows =
            must(sheaf_row_set_open(sheaf_disk(), ".", "all", schema, &error));
        sheaf_row_set_remove(sheaf_disk(), ".", "all");
        assert_null(g_dir_read_name(keep(g_dir_open(".", 0, NULL), g_dir_close)));

        sheaf_train_options whole = {.batch = count, .epochs = 1, .shuffle = true};
        sheaf_source source = {
            .rows = rows, .schedule = sheaf_schedule_of(whole, rows->count), .workers = 1};
        g_auto(sheaf_batch) batch = {0};
        sheaf_batch_fill(&batch, &source, 1);
        const int64_t *ids = sheaf_batch_tensor(&batch, "ids")->data;
        const int64_t *item = sheaf_batch_tensor(&batch, "bag_ids")->data;
        uint64_t seen = 0;
        for (int64_t r = 0; r < batch.rows; seen |= 1ULL << ids[r++])
            for (int i = 0; i < ids[r] % 3; i++) assert_int_equal(*item++, 10 * ids[r] + i);
        assert_int_equal(seen, (1ULL << count) - (1ULL << first));
    }
}

TEST_MAIN(CASE(a_batch_has_its_rows_across_segments))
