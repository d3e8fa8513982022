/* Parquet, JSON lines, folders and pipes, each against the same rows in one CSV file.
 * tests/interop/test_formats.py has the files that other programs write. */
#include <glib/gstdio.h>
#include <unistd.h>

#include "data/formats/duckdb.h"
#include "tests/support/program.h"

enum { ROWS = 5000 };

#define JOB                                                                                        \
    "data: {train: rows.csv, label: y, categorical: [id, site], numeric: [price],\n"               \
    "       multi_hot: {tags: '|'}, numeric_transform: standardize}\n"                             \
    "model: {type: fm}\ntrain: {batch: 500}\n"

static void need_duckdb(void) {
    if (!g_file_test(build_path("libduckdb.so"), G_FILE_TEST_EXISTS)) skip();
    g_setenv("SHEAF_DUCKDB", build_path("libduckdb.so"), true);
    must(sheaf_duckdb_load("a test's files", &error));
    g_unsetenv("SHEAF_DUCKDB");
}

static void run_sql(const char *sql) {
    sheaf_query_free(must(sheaf_query_new(sql, NULL, &error)));
}

/* The first half of the rows have the site "a/b c", and the others none. */
static char *row_of(int i, bool json) {
    const char *site = i < ROWS / 2 ? "a/b c" : "";
    int64_t id = ((int64_t)1 << 60) + i % 37;
    return json ? text("{\"price\": %d.25, \"id\": %" G_GINT64_FORMAT ", \"site\": \"%s\", "
                       "\"tags\": [%d, \"t\"], \"y\": %s}\n",
                       i % 11, id, site, i % 5, i % 3 ? "false" : "true")
                : text("%d,%" G_GINT64_FORMAT ",%d.25,%d|t,%s\n", i % 3 == 0, id, i % 11, i % 5,
                       site);
}

static char *rows_of(int from, int to, bool json) {
    GString *rows = g_string_new(json ? "" : "y,id,price,tags,site\n");
    for (int i = from; i < to; i++) g_string_append(rows, row_of(i, json));
    return keep(g_string_free(rows, false), g_free);
}

/* Trains `run` on the rows as CSV, and gives its predictions for them. */
static char *train_on_csv(void) {
    put_file("rows.csv", rows_of(0, ROWS, false));
    put_file("job.yaml", JOB);
    sheaf_ok("train job.yaml");
    return sheaf_ok("predict run rows.csv");
}

static void assert_same_rows(const char *path, const char *expected) {
    assert_string_equal(sheaf_ok("predict run '%s'", path), expected);
    command_ok("rm -rf other");
    sheaf_ok("train job.yaml --out other --set 'data.train=\"%s\"'", path);
    assert_string_equal(sheaf_ok("predict other rows.csv"), expected);
}

static void write_parquet(const char *path) {
    run_sql(
        text("COPY (SELECT site, CAST(price AS FLOAT) AS price, string_split(tags, '|') AS tags,"
             " [[1]] AS unwanted, id AS ID, y = 1 AS y FROM read_csv('rows.csv')) "
             "TO '%s' (FORMAT parquet, ROW_GROUP_SIZE 2048)",
             path));
}

static process *shell(const char *script) {
    return finish(start_command("env TMPDIR=scratch sheaf='%s' bash -o pipefail %s",
                                build_path("sheaf"), put_file("script.sh", script)));
}

TEST(parquet_and_json_lines_give_the_bits_of_csv) {
    need_duckdb();
    char *expected = train_on_csv();
    write_parquet("part-0");
    put_file("rows.txt", rows_of(0, ROWS, true));
    command_ok("gzip -k part-0 rows.txt");
    const char *const paths[] = {"part-0", "part-0.gz", "rows.txt", "rows.txt.gz"};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) assert_same_rows(paths[i], expected);
    sheaf_ok("train job.yaml --out named --set data.train=part-0 --set data.format=parquet");
    assert_string_equal(sheaf_ok("predict named rows.csv"), expected);
}

TEST(a_name_is_never_a_glob_or_sql) {
    need_duckdb();
    char *expected = train_on_csv();
    write_parquet("rows.parquet");
    put_file("it's a.parquet", "not this one");
    assert_int_equal(g_rename("rows.parquet", "it's [a].parquet"), 0);
    assert_string_equal(sheaf_ok("predict run \"it's [a].parquet\""), expected);
    put_file("odd.jsonl", "{\"it's/~0\": \"x\", \"y\": 1}\n{\"it's/~0\": \"z\", \"y\": 0}\n");
    put_file("odd.yaml", "data: {train: odd.jsonl, label: y, categorical: [\"it's/~0\"]}\n"
                         "model: {type: lr}\n");
    sheaf_ok("train odd.yaml --out odd");
    series scores = predictions_in(sheaf_ok("predict odd odd.jsonl"));
    assert_true(scores.values[0] > scores.values[1]);
}

TEST(text_that_starts_like_another_format_stays_text) {
    put_file("job.yaml", "data: {train: rows, label: y, columns: [id, y], categorical: [id]}\n"
                         "model: {type: lr}\n");
    const char *const starts[] = {"{\"a\": 1}\t", "{\"a\",\"b\"};", "PAR1,"};
    for (size_t i = 0; i < G_N_ELEMENTS(starts); i++) {
        put_file("rows", text("%s1\n%s0\n", starts[i], starts[i]));
        sheaf_ok("train job.yaml --out run%zu", i);
    }
}

TEST(without_the_library_only_its_formats_are_refused) {
    put_file("rows.csv", rows_of(0, 10, false));
    put_file("job.yaml", JOB);
    assert_exit(finish(start_with("SHEAF_DUCKDB=/nowhere.so", "train job.yaml")), 0, "");
    put_file("rows.jsonl", rows_of(0, 10, true));
    put_file("part", "PAR1\x15");
    assert_exit(finish(start_with("SHEAF_DUCKDB=/nowhere.so", "predict run rows.jsonl")), 2,
                "rows.jsonl: reading JSON lines needs DuckDB's C library");
    assert_exit(finish(start_with("SHEAF_DUCKDB=libm.so.6", "predict run part")), 2,
                "Run `make duckdb`");
}

TEST(a_parquet_file_that_cannot_serve_is_refused) {
    need_duckdb();
    train_on_csv();
    write_parquet("cut.parquet");
    assert_int_equal(truncate("cut.parquet", 900), 0);
    assert_exit(sheaf("predict run cut.parquet"), 2, "cut.parquet:1: the Parquet file cannot be");
    run_sql("COPY (SELECT 1 id, 1 site, 1 price, [[1]] tags) TO 'deep.parquet'");
    assert_exit(sheaf("predict run deep.parquet"), 2, "deep.parquet:1: column \"tags\" has a type");
    run_sql("COPY (SELECT 1 id, 1 sites, 1 price, 1 tags) TO 'other.parquet'");
    assert_exit(sheaf("predict run other.parquet"), 2, "no column \"site\"; the nearest is");
    run_sql(
        "COPY (SELECT 1 id, 1 price, 1 tags, CAST(if(range = 40000, '\\xFF', 'a') AS BLOB) site "
        "FROM range(50000)) TO 'bytes.parquet'");
    assert_exit(sheaf("predict run bytes.parquet"), 2, "bytes.parquet:40001: column \"site\"");
    run_sql("COPY (SELECT 1 id, 1 price, 1 site, ['a' || chr(0)] tags) TO 'nul.parquet'");
    assert_exit(sheaf("predict run nul.parquet"), 2,
                "nul.parquet:1: column \"tags\": it has a NUL");
}

TEST(a_bad_json_line_is_named_and_may_be_skipped) {
    need_duckdb();
    char *expected = train_on_csv();
    const char *const bad[][2] = {
        {"{\"id\": 1,", "the line ends within its JSON object"},
        {"{\"id\" 1}", "the line is not valid JSON"},
        {"[{\"id\": 1}]", "the line is a JSON array"},
        {"{\"id\": \"a\\u0000\"}", "column \"id\" has a NUL"},
        {"7", "the line is not a JSON object"},
        {"{\"id\": \"\xff\"}", "the text is not UTF-8"},
        {"{\"tags\": [[1, 2]]}", "column \"tags\" has a value that cannot be used"},
        {text("{\"a\": %s}", keep(g_strnfill(100000, '['), g_free)), "the line nests past"},
    };
    /* Blank lines count, and put the bad one in the file's third piece. */
    char *top = text("\ufeff%s%s", rows_of(0, 10, true), keep(g_strnfill(2500000, '\n'), g_free));
    char *rest = rows_of(10, ROWS, true);
    GString *all = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        put_file("bad.jsonl", text("%s%s\r\n%s", top, bad[i][0], rest));
        assert_exit(sheaf("predict run bad.jsonl"), 2, text("bad.jsonl:2500011: %s", bad[i][1]));
        g_string_append_printf(all, "%s\n", bad[i][0]);
    }
    put_file("bad.jsonl", text("%s%s%s", top, keep(g_string_free(all, false), g_free), rest));
    assert_exit(sheaf("train job.yaml --out skips --set data.train=bad.jsonl "
                      "--set data.max_bad_rows=8"),
                0, "bad.jsonl:2500018: the line nests");
    assert_string_equal(sheaf_ok("predict skips rows.csv"), expected);
}

TEST(a_json_key_may_first_come_on_the_last_line_but_must_come) {
    need_duckdb();
    train_on_csv();
    GString *json = g_string_new(NULL);
    GString *csv = g_string_new("id,price,tags,site\n");
    for (int i = 0; i < 60000; i++) {
        g_string_append_printf(json, "{\"id\": %d, \"price\": 1, \"tags\": null}\n", i);
        g_string_append_printf(csv, "%d,1,,\n", i);
    }
    char *early = keep(g_string_free(json, false), g_free);
    assert_exit(sheaf("predict run %s", put_file("bare.jsonl", "{}\n")), 2, "has no column");
    put_file("never.jsonl", early);
    assert_exit(sheaf("predict run never.jsonl"), 2, "the file has no column \"site\"");
    put_file("late.jsonl",
             text("%s{\"id\": \"x\", \"Site\": \" a\\/b c\", \"tags\": \"1|t\"}", early));
    put_file("late.csv", text("%sx,,1|t,a/b c\n", keep(g_string_free(csv, false), g_free)));
    assert_string_equal(sheaf_ok("predict run late.jsonl"), sheaf_ok("predict run late.csv"));
}

TEST(a_folder_gives_its_files_in_order_and_its_partitions_as_columns) {
    need_duckdb();
    char *expected = train_on_csv();
    assert_exit(shell("set -e; mkdir -p d/_temporary d/.cache d/empty\n"
                      "a='d/1/site=a%2Fb c' b=d/2/site=__HIVE_DEFAULT_PARTITION__\n"
                      "mkdir -p \"$a/x\" $b d/3/site=own; cut -d, -f1-4 rows.csv >bare.csv\n"
                      "head -1001 bare.csv >\"$a/x.csv\"\n"
                      "sed -n '1p;1002,2001p' bare.csv | gzip >\"$a/x/0\"\n"
                      "sed -n '1p;4002,$p' rows.csv >d/3/site=own/z.csv\n"
                      "echo junk | tee d/_SUCCESS d/_temporary/0 d/.cache/0 $b/.0.crc\n"
                      "ln -s .. d/1/loop; ln -s 3 d/0-again"),
                0, "");
    run_sql(
        "COPY (FROM read_csv('bare.csv') LIMIT 500 OFFSET 2000) TO 'd/1/site=a%2Fb c/y.parquet'");
    run_sql("COPY (FROM read_csv('bare.csv') LIMIT 1500 OFFSET 2500) "
            "TO 'd/2/site=__HIVE_DEFAULT_PARTITION__/0.json'");
    assert_same_rows("d", expected);
    assert_exit(shell("rm d/1/loop d/0-again"), 0, "");
    assert_same_rows("d/*", expected);
    assert_exit(sheaf("predict run d/empty"), 2, "d/empty has no files");
    assert_exit(sheaf("train job.yaml --out none --set data.train=[\\\"\\\"]"), 2, "path is empty");
    assert_exit(sheaf("predict run bare.csv"), 2, "no column \"site\"");
}

TEST(a_partition_joins_the_listed_columns_of_a_file_without_a_header) {
    char *expected = train_on_csv();
    assert_exit(shell("mkdir -p d/site=a%2Fb%20c d/x/site=; cut -d, -f1-4 rows.csv >bare\n"
                      "sed -n 2,2501p bare >d/site=a%2Fb%20c/0; sed 1,2501d bare >d/x/site=/0"),
                0, "");
    sheaf_ok("train job.yaml --out other --set data.train=d --set data.columns=[y,id,price,tags]");
    assert_string_equal(sheaf_ok("predict other rows.csv"), expected);
}

TEST(a_pipe_gives_the_bits_of_a_file_and_leaves_nothing) {
    need_duckdb();
    char *expected = train_on_csv();
    write_parquet("rows.parquet");
    put_file("rows.jsonl", rows_of(0, ROWS, true));
    command_ok("mkdir scratch");
    const char *const scripts[] = {
        "cat rows.csv | $sheaf predict run -",
        "$sheaf predict run - <rows.parquet",
        "gzip <rows.jsonl | $sheaf predict run /dev/stdin",
        "$sheaf predict run <(cat rows.parquet)",
        "mkfifo fifo; cat rows.csv >fifo & $sheaf train job.yaml --out a --set data.train=fifo >&2"
        " && $sheaf predict a rows.csv",
        /* The writer pauses for longer than a stalled disk may. */
        "(head -c 99 rows.parquet; sleep 2.5; tail -c +100 rows.parquet) | $sheaf train job.yaml "
        "--out b --servers 1 --set data.train=- --set cluster.peer_timeout=2 >&2 && "
        "$sheaf predict b rows.csv",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(scripts); i++)
        assert_string_equal(assert_exit(shell(scripts[i]), 0, "")->out, expected);
    assert_int_equal(g_rmdir("scratch"), 0);
}

TEST(libffm_through_a_pipe_has_its_fields_counted) {
    put_file("rows.ffm", "1 0:1:1 2:5:0.5\n0 1:2:1 2:6:1\n");
    put_file("job.yaml", "data: {train: rows.ffm, format: libffm}\nmodel: {type: fm}\n");
    command_ok("mkdir scratch");
    sheaf_ok("train job.yaml --workers 2");
    assert_exit(
        shell("cat rows.ffm | $sheaf train job.yaml --workers 2 --out b --set data.train=-"), 0,
        "");
    assert_string_equal(sheaf_ok("predict b rows.ffm"), sheaf_ok("predict run rows.ffm"));
    assert_exit(sheaf("launch job.yaml --slurm --dry-run --set data.train=-"), 2, "is a pipe");
    put_file("bare.yaml", "data:\n  train: -\n");
    assert_exit(sheaf("train bare.yaml"), 2, "write \"-\" in quotes");
}

TEST_MAIN(CASE(parquet_and_json_lines_give_the_bits_of_csv), CASE(a_name_is_never_a_glob_or_sql),
          CASE(text_that_starts_like_another_format_stays_text),
          CASE(without_the_library_only_its_formats_are_refused),
          CASE(a_parquet_file_that_cannot_serve_is_refused),
          CASE(a_bad_json_line_is_named_and_may_be_skipped),
          CASE(a_json_key_may_first_come_on_the_last_line_but_must_come),
          CASE(a_folder_gives_its_files_in_order_and_its_partitions_as_columns),
          CASE(a_partition_joins_the_listed_columns_of_a_file_without_a_header),
          CASE(a_pipe_gives_the_bits_of_a_file_and_leaves_nothing),
          CASE(libffm_through_a_pipe_has_its_fields_counted))
