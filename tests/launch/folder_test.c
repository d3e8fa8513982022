/* Sheaf removes and replaces only what it wrote. */
#include "launch/run/folder.h"
#include "tests/support/program.h"

static void put_deep(const char *path, const char *contents) {
    g_mkdir_with_parents(keep(g_path_get_dirname(path), g_free), 0777);
    put_file(path, contents);
}

static char *listing_of(const char *folder) {
    return command_ok("sh -c 'find %s -printf \"%%p %%s %%T@\\n\" | sort'", folder);
}

TEST(a_folder_that_has_a_runs_name_but_is_none_is_refused_untouched) {
    write_click_job(20);
    int folders = 0;
    for (const char *const *name = sheaf_run_names; *name; name++)
        for (int within = 0; within < 2; within++) {
            char *folder = text("mine%d", folders++);
            char *file = text("%s%s", *name, within ? "/ids" : "");
            put_deep(text("%s/%s", folder, file), "{\"step\": 5}\n");
            char *before = listing_of(folder);
            assert_exit(sheaf("train job.yaml --out %s %s", folder,
                              folders % 4 < 2 ? "--resume" : "--servers 1"),
                        2, text("is not a run's folder, but has %s", file));
            assert_string_equal(listing_of(folder), before);
        }
    assert_true(folders > 20);
}

TEST(a_copy_of_a_runs_job_is_the_users_own) {
    write_click_job(20);
    sheaf_ok("train job.yaml");
    put_deep("mine/job.json", get_file("run/job.json"));
    assert_exit(sheaf("train mine/job.json --out mine --resume --set train.epochs=2"), 2,
                "but has job.json");
}

TEST(other_files_stay_and_a_refused_job_leaves_none) {
    write_click_job(20);
    put_deep("mine/notes.txt", "mine");
    assert_exit(sheaf("train job.yaml --out mine --servers 1 --set data.train=typo.csv"), 2,
                "typo.csv");
    assert_string_equal(command_ok("ls -A mine"), "notes.txt\n");
    sheaf_ok("train job.yaml --out mine --servers 1");
    assert_string_equal(get_file("mine/notes.txt"), "mine");
}

TEST(the_users_files_within_a_run_stay) {
    static const char *const files[] = {"run/token", "run/blocks/notes",
                                        "run/checkpoints/step-000000000001/shard-0.safetensors.bak",
                                        "run/checkpoints/step-1/manifest.json",
                                        "run/checkpoints/step-000000000009/notes"};
    const char *job = "train job.yaml --servers 1 --set train.keep_checkpoints=1 --resume";
    write_click_job(20);
    sheaf_ok("%s", job);
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) put_deep(files[i], "mine");
    assert_exit(sheaf("%s --set train.epochs=2", job), 2,
                "run/token is not a secret that Sheaf has left");
    assert_exit(finish(start_with("SHEAF_TOKEN_FILE=run/token", "%s --set train.epochs=2", job)), 0,
                "");
    assert_false(
        g_file_test("run/checkpoints/step-000000000001/manifest.json", G_FILE_TEST_EXISTS));
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        assert_string_equal(get_file(files[i]), "mine");
}

/* A link that leads to itself stands in for storage that fails to answer a look. */
TEST(a_checkpoint_that_cannot_be_looked_at_is_not_taken_for_missing) {
    write_click_job(20);
    sheaf_ok("train job.yaml");
    command_ok("ln -sf manifest.json run/checkpoints/step-000000000001/manifest.json");
    assert_exit(sheaf("train job.yaml --resume --set train.epochs=2"), 1,
                "manifest.json: Too many levels");
    assert_true(
        g_file_test("run/checkpoints/step-000000000001/shard-0.safetensors", G_FILE_TEST_EXISTS));
}

TEST_MAIN(CASE(a_folder_that_has_a_runs_name_but_is_none_is_refused_untouched),
          CASE(a_copy_of_a_runs_job_is_the_users_own),
          CASE(other_files_stay_and_a_refused_job_leaves_none),
          CASE(the_users_files_within_a_run_stay),
          CASE(a_checkpoint_that_cannot_be_looked_at_is_not_taken_for_missing))
