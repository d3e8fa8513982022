/* The list of the files that a following run has taken. */
#include "launch/follow/taken.h"

#include "tests/support/program.h"

static sheaf_taken *open_list(const char *run, const char *root) {
    return keep(must(sheaf_taken_open(sheaf_disk(), run, root, &error)), sheaf_taken_free);
}

static const sheaf_taken_file *find(const sheaf_taken *taken, const char *path) {
    return g_hash_table_lookup(taken->by_path, path);
}

TEST(only_the_oldest_of_the_files_that_have_gone_are_forgotten) {
    sheaf_taken *taken = open_list(".", "/in");
    must(sheaf_taken_save(taken, &error));
    for (int i = 0; i < 20; i++) {
        sheaf_taken_file file = {.file.path = text("/in/%d\xff", i),
                                 .before.steps = i,
                                 .rows = 1,
                                 .listing = i % 3 ? 1 : 2};
        must(sheaf_taken_add(taken, &file, &error));
    }
    assert_int_equal(sheaf_taken_forget(taken, 15, 2, 6), 0);
    assert_int_equal(sheaf_taken_forget(taken, 15, 2, 4), 6);
    must(sheaf_taken_save(taken, &error));
    taken = open_list(".", "/in");
    assert_int_equal(taken->files->len, 14);
    for (int i = 0, place = 0; i < 20; i++)
        assert_ptr_equal(find(taken, text("/in/%d\xff", i)),
                         i % 3 && i < 9 ? NULL : taken->files->pdata[place++]);
}

TEST(format_1_is_read_without_a_line_that_a_crash_cut_short) {
    const char *run = source_path("tests/fixtures/followed-format-1");
    const sheaf_taken *taken = open_list(run, "/moved");
    assert_int_equal(taken->files->len, 3);
    assert_contains(find(taken, "/moved/b.csv")->fault, "b.csv:3:");
    const sheaf_taken_file *last = find(taken, "/moved/day=2/c.csv");
    assert_true(last->before.steps == 2 && last->before.examples == 70 && last->rows == 9 &&
                last->checksum == 0xf00dcafe12345678 &&
                last->file.stamp.modified == 1798761602000000005);
    assert_non_null(find(open_list(run, "/logs/day=2"), "/logs/a.csv"));
}

TEST(a_damaged_or_newer_list_is_refused) {
    put_file("followed.jsonl", "{\"format\": 1, \"folder\": \"/in\"}\n{\"file\": 7}\n");
    assert_fails(sheaf_taken_open(sheaf_disk(), ".", "/in", &error),
                 "followed.jsonl:2: the line is damaged");
    put_file("followed.jsonl", "{\"format\": 2}\n");
    assert_fails(sheaf_taken_open(sheaf_disk(), ".", "/in", &error), "needs a newer Sheaf");
}

TEST_MAIN(CASE(only_the_oldest_of_the_files_that_have_gone_are_forgotten),
          CASE(format_1_is_read_without_a_line_that_a_crash_cut_short),
          CASE(a_damaged_or_newer_list_is_refused))
