/* The files that export, plan and run write appear whole, and replace nothing that Sheaf reads. */
#include <glob.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/program.h"

#define NODE_TEST "/usr/share/libonnx-testdata/data/node/test_split_equal_parts_1d"
#define SHARD "run/checkpoints/step-000000000002/shard-0.safetensors"

/* Every name under the folder, and every file's checksum. */
static char *snapshot(const char *folder) {
    return command_ok("sh -c 'cd %s; find . | sort; find . -type f | sort | xargs cksum'", folder);
}

static process *in_shell(const char *script) {
    return finish(start_command("bash -c \"%s\" '%s'", script, build_path("sheaf")));
}

static void train(void) {
    write_click_job(100);
    sheaf_ok("train job.yaml");
    mkdir("out", 0777);
}

static size_t count_matches(const char *pattern) {
    glob_t found;
    size_t count = glob(pattern, 0, NULL, &found) ? 0 : found.gl_pathc;
    globfree(&found);
    return count;
}

TEST(a_write_that_fails_leaves_the_earlier_files) {
    static const char *const commands[] = {
        "export run --onnx out/m.onnx", "export run --safetensors out/m.st",
        "export run --embeddings out/vectors", "plan job.yaml --save out/plan.json"};
    train();
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) sheaf_ok("%s", commands[i]);
    char *before = snapshot("out");
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        assert_exit(in_shell(text("ulimit -f 1; $0 %s", commands[i])), 1, "too large");
    assert_string_equal(snapshot("out"), before);
}

TEST(outputs_appear_together_or_not_at_all) {
    train();
    assert_exit(sheaf("export run --embeddings out/a/b --safetensors out/m.st --onnx /dev/full"), 1,
                "/dev/full: No space left");
    assert_string_equal(snapshot("out"), ".\n4294967295 0\n");
    sheaf_ok("export run --embeddings out/a/b --onnx out/a/m.onnx");
}

TEST(an_interrupted_export_leaves_nothing) {
    train();
    assert_int_equal(mkfifo("unread", 0666), 0);
    process *export = start("export run --safetensors out/m.st --onnx unread");
    await(count_matches("out/.sheaf-*"));
    kill(export->pid, SIGTERM);
    assert_exit(finish(export), 128 + SIGTERM, "");
    assert_int_equal(rmdir("out"), 0);
}

TEST(the_run_and_the_data_are_protected_under_any_name) {
    train();
    assert_false(symlink(SHARD, "soft") || link(SHARD, "hard") || symlink("run/ids", "linked") ||
                 symlink("run/trace.json", "dangling") || link("clicks.csv", "out/user.jsonl"));
    command_ok("cp -r run other");
    char *before = snapshot("run");
    static const char *const paths[] = {
        SHARD, "soft", "linked/new", "out/../run/./job.json", "dangling", "other/summary.json"};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        assert_exit(sheaf("export run --onnx %s", paths[i]), 2, "over the run's own");
        assert_exit(sheaf("export run --safetensors %s", paths[i]), 2, "over the run's own");
        assert_exit(sheaf("plan job.yaml --save %s", paths[i]), 2, "over the run's own");
    }
    assert_exit(sheaf("export run --embeddings run/checkpoints/new"), 2, "own checkpoints");
    sheaf_ok("export run --safetensors hard");
    assert_exit(sheaf("export run --onnx clicks.csv"), 2, "over the job's data");
    assert_exit(sheaf("export run --embeddings out"), 2, "user.jsonl: cannot write over the job's");
    assert_exit(sheaf("plan job.yaml --save clicks.csv"), 2, "over the job's data");
    assert_exit(sheaf("plan job.yaml --save ./job.yaml"), 2, "over the job file");
    assert_exit(in_shell("$0 export run --onnx /dev/stdout >>" SHARD), 2, "over the run's own");
    assert_string_equal(snapshot("run"), before);
    sheaf_ok("export run --onnx run/model.onnx --embeddings run/vectors");
}

TEST(the_imported_model_is_protected_where_it_came_from) {
    command_ok("cp -r '%s/.' .", source_path("tests/fixtures/run-before-model-output"));
    command_ok("cp run/model/imported.onnx mine.onnx");
    sheaf_ok("train job.yaml --out new --set model.onnx=mine.onnx --set data.max_bad_rows=2");
    assert_exit(sheaf("export new --onnx mine.onnx"), 2, "over the imported model");
    assert_exit(sheaf("export new --onnx new/model/imported.onnx"), 2, "over the imported model");
    sheaf_ok("export new --onnx new/model/trained.onnx");
}

TEST(two_outputs_cannot_be_one_file) {
    train();
    assert_int_equal(symlink("out", "same"), 0);
    assert_exit(sheaf("export run --onnx out/m --safetensors same/m"), 2, "writes too");
    assert_exit(sheaf("export run --onnx out/user.jsonl --embeddings out"), 2, "writes too");
    assert_exit(sheaf("export run --onnx /dev/stdout --safetensors /dev/fd/1"), 2, "writes too");
    assert_exit(sheaf("plan job.yaml --save /dev/stdout"), 2, "over the report");
    assert_int_equal(rmdir("out"), 0);
}

TEST(links_streams_and_permissions_stay) {
    train();
    assert_false(symlink("out/weights", "link") || chmod(put_file("out/weights", "old"), 0640));
    sheaf_ok("export run --safetensors link --onnx m.onnx");
    struct stat status = {0};
    assert_true(g_file_test("link", G_FILE_TEST_IS_SYMLINK) && !stat("link", &status));
    assert_int_equal(status.st_mode & 0777, 0640);
    assert_exit(in_shell("$0 export run --safetensors /dev/stdout | cmp - out/weights"), 0, "");
    assert_exit(in_shell("$0 export run --onnx /dev/stdout >sent && cmp sent m.onnx"), 0, "");
}

TEST(a_users_files_stay_in_the_folder_of_embeddings) {
    train();
    put_file("out/notes.jsonl", "mine");
    put_file("out/item.jsonl", "{\"id\": 1, \"title\": \"mine\"}\n");
    assert_exit(sheaf("export run --embeddings out"), 2, "item.jsonl: cannot write over a file");
    assert_int_equal(count_matches("out/*"), 2);
    unlink("out/item.jsonl");
    for (int i = 0; i < 2; i++) sheaf_ok("export run --embeddings out");
    assert_string_equal(get_file("out/notes.jsonl"), "mine");
}

TEST(any_column_name_gets_a_file_of_its_own) {
    char *letters = keep(g_strnfill(300, 'x'), g_free);
    GString *accents = g_string_new("a");
    for (int i = 0; i < 100; i++) g_string_append(accents, "é/");
    char *names = text("%s1,%s2,%s,..,../up,a/b,a%%2Fb", letters, letters,
                       keep(g_string_free(accents, false), g_free));
    put_file("rows.csv", text("y,%s\n1,a,b,c,d,e,f,g\n0,a,b,c,d,e,f,g\n", names));
    put_file("job.yaml",
             text("data: {train: rows.csv, label: y, categorical: [%s]}\nmodel: fm\n", names));
    sheaf_ok("train job.yaml");
    assert_exit(sheaf("export run --embeddings out"), 0, "too long for a file's name");
    GDir *folder = keep(g_dir_open("out", 0, NULL), g_dir_close);
    unsigned ids = 0;
    for (const char *name; (name = g_dir_read_name(folder));) {
        assert_true(g_utf8_validate(name, -1, NULL));
        ids |= 1U << (*json_string_value(json_at(read_json(text("out/%s", name)), "id")) - 'a');
    }
    assert_int_equal(ids, 127);
}

TEST(run_writes_all_its_outputs_or_none) {
    command_ok("cp -r " NODE_TEST "/test_data_set_0 in");
    assert_false(mkdir("out", 0777) || symlink("../in/input_0.pb", "out/output_2.pb"));
    assert_exit(sheaf("run " NODE_TEST "/model.onnx --inputs in --outputs out"), 2,
                "output_2.pb: cannot write over an input");
    assert_false(unlink("out/output_2.pb") || rmdir("out"));
    sheaf_ok("run " NODE_TEST "/model.onnx --inputs in --outputs in");
}

TEST_MAIN(CASE(a_write_that_fails_leaves_the_earlier_files),
          CASE(outputs_appear_together_or_not_at_all), CASE(an_interrupted_export_leaves_nothing),
          CASE(the_run_and_the_data_are_protected_under_any_name),
          CASE(the_imported_model_is_protected_where_it_came_from),
          CASE(two_outputs_cannot_be_one_file), CASE(links_streams_and_permissions_stay),
          CASE(a_users_files_stay_in_the_folder_of_embeddings),
          CASE(any_column_name_gets_a_file_of_its_own), CASE(run_writes_all_its_outputs_or_none))
