/* --step and --since, which reach the checkpoints that a run keeps beside its model. */
#include "tests/support/program.h"

#define KEEP_ALL "--set train.checkpoint_every=2 --set train.keep_checkpoints=9 "

TEST(an_earlier_step_is_the_model_of_a_run_that_ended_there) {
    write_click_job(3000);
    sheaf_ok(
        "train job.yaml --servers 2 --set train.steps=8 --set train.incremental=true " KEEP_ALL);
    sheaf_ok("train job.yaml --set train.steps=4 --out short");
    assert_string_equal(sheaf_ok("predict run clicks.csv --step 4"),
                        sheaf_ok("predict short clicks.csv"));
    assert_string_not_equal(sheaf_ok("eval run clicks.csv --step 4"),
                            sheaf_ok("eval run clicks.csv"));
    sheaf_ok("export run --step 4 --embeddings a --onnx a/model --safetensors a/weights");
    sheaf_ok("export short --embeddings b --onnx b/model --safetensors b/weights --threads 1");
    command_ok("diff -r a b");

    assert_exit(sheaf("export run --embeddings c --step 3"), 2,
                "does not keep step 3; the latest that it keeps are: 8, 6, 4, 2");
    assert_exit(sheaf("export run --embeddings c --since 5"), 2, "does not keep step 5");
    assert_exit(sheaf("export run --embeddings c --since 6 --step 4"), 2, "is after step 4");
    assert_exit(sheaf("export run --onnx c --since 4"), 2, "goes with --embeddings alone");
    assert_false(g_file_test("c", G_FILE_TEST_EXISTS));
}

typedef struct {
    int changed, dropped;
} changes;

/* Does to `lines`, which are by id, what a store of vectors would do with an exported file. */
static void apply(GHashTable *lines, const char *path, changes *seen) {
    GStrv all = keep(g_strsplit(get_file(path), "\n", 0), g_strfreev);
    for (GStrv line = all; *line && **line; line++) {
        json_t *row = parse_json(*line);
        char *id = (char *)json_string_value(json_at(row, "id"));
        if (json_is_true(json_object_get(row, "dropped"))) {
            assert_true(g_hash_table_remove(lines, id));
            seen->dropped++;
            continue;
        }
        assert_string_not_equal(g_hash_table_lookup(lines, id) ?: "", *line);
        g_hash_table_insert(lines, id, *line);
        seen->changed++;
    }
}

TEST(an_export_and_the_changes_since_give_the_later_export) {
    write_click_job(3000);
    sheaf_ok("train job.yaml --servers 2 --set train.steps=8 --set tables.evict_after=5 " KEEP_ALL
             "--set 'features.pair={type: cross, of: [user, item]}' --set train.incremental=true");
    sheaf_ok("export run --embeddings before --step 6");
    sheaf_ok("export run --embeddings since --since 6");
    sheaf_ok("export run --embeddings after");
    static const char *const files[] = {"user.jsonl", "item.jsonl", "pair.jsonl"};
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autoptr(GHashTable) updated = g_hash_table_new(g_str_hash, g_str_equal);
        g_autoptr(GHashTable) expected = g_hash_table_new(g_str_hash, g_str_equal);
        changes since = {0};
        changes whole = {0};
        apply(updated, text("before/%s", files[i]), &(changes){0});
        apply(updated, text("since/%s", files[i]), &since);
        apply(expected, text("after/%s", files[i]), &whole);
        assert_true(since.dropped && since.changed && since.changed < whole.changed);
        assert_int_equal(g_hash_table_size(updated), g_hash_table_size(expected));
        g_autoptr(GList) ids = g_hash_table_get_keys(expected);
        for (const GList *id = ids; id; id = id->next)
            assert_string_equal(g_hash_table_lookup(updated, id->data),
                                g_hash_table_lookup(expected, id->data));
    }
    assert_null(strchr(get_file("since/pair.jsonl"), '+'));
    sheaf_ok("export run --embeddings since --since 8");
    assert_string_equal(get_file("since/user.jsonl"), "");
}

TEST_MAIN(CASE(an_earlier_step_is_the_model_of_a_run_that_ended_there),
          CASE(an_export_and_the_changes_since_give_the_later_export))
