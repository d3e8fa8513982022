/* What predict and eval give beside the predictions, and the scale of a model's output. */
#include "tests/support/program.h"

/* Users repeat, and each row has a session of its own. `prefix` spells the users. */
static void write_visits(const char *path, const char *prefix, int first_session) {
    GString *rows = g_string_new("user,session,tags,clicked\n");
    for (int i = 0; i < 200; i++)
        g_string_append_printf(rows, "%s%d,%d,t%d|t%d,%d\n", prefix, i % 10, first_session + i,
                               i % 3, 3 + first_session, i % 10 < 3);
    put_file(path, keep(g_string_free(rows, false), g_free));
}

static void write_visit_job(void) {
    write_visits("train.csv", "", 0);
    write_visits("valid.csv", "", 1000);
    put_file("job.yaml", "data: {train: train.csv, valid: valid.csv, label: clicked,\n"
                         "       max_bad_rows: 1}\n"
                         "features:\n"
                         "  user: {type: category}\n"
                         "  session: {type: category}\n"
                         "  tags: {type: list, separator: '|'}\n"
                         "  both: {type: cross, of: [user, session]}\n"
                         "model: {type: lr}\n"
                         "train: {batch: 20, epochs: 3}\n");
}

TEST(kept_columns_come_first_as_they_were_and_stay_with_their_rows) {
    write_visit_job();
    sheaf_ok("train job.yaml");
    put_file("new.csv", "clicked,\"a,b\",user,session,tags\n"
                        "maybe,\"say \"\"hi\"\"\",007,1.50,t1|t2\n"
                        "too,short\n"
                        ",\"two\nlines\",1,NA,\n"
                        "1,wide,2,eight678,t0\n");
    GStrv plain = keep(g_strsplit(sheaf_ok("predict run new.csv"), "\n", 0), g_strfreev);
    assert_string_equal(sheaf_ok("predict run new.csv --keep 'session,\"a,b\",user,clicked,tags'"),
                        text("session,\"a,b\",user,clicked,tags,prediction\n"
                             "1.50,\"say \"\"hi\"\"\",007,maybe,t1|t2,%s\n"
                             "NA,\"two\nlines\",1,,,%s\n"
                             "eight678,wide,2,1,t0,%s\n",
                             plain[1], plain[2], plain[3]));
    put_file("none.csv", "user,session,tags\n");
    assert_string_equal(sheaf_ok("predict run none.csv --keep user"), "user,prediction\n");
    assert_string_equal(assert_exit(sheaf("predict run new.csv --keep nope"), 2, "nope")->out, "");
    assert_exit(sheaf("predict run new.csv --keep user,"), 2, "commas between");
    assert_exit(sheaf("eval run valid.csv --group-by nope"), 2, "nope");
}

TEST(the_number_of_threads_changes_no_byte) {
    write_click_job(20011);
    sheaf_ok("train job.yaml --set train.steps=20");
    static const char *const commands[] = {"predict --keep user,tags", "eval --group-by site"};
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        assert_true(g_str_equal(sheaf_ok("%s run clicks.csv --threads 1", commands[i]),
                                sheaf_ok("%s run clicks.csv --threads 5", commands[i])));
    assert_exit(sheaf("predict run clicks.csv --threads 0"), 2, "--threads must be");
}

TEST(only_ids_that_used_to_be_known_are_warned_of) {
    write_visit_job();
    write_visits("next.csv", "", 2000);
    write_visits("respelled.csv", "u", 2000);
    for (int servers = 0; servers <= 2; servers += 2) {
        sheaf_ok("train job.yaml --servers %d --out run%d", servers, servers);
        process *usual = assert_exit(sheaf("eval run%d next.csv", servers), 0, "");
        assert_string_equal(usual->err, "");
        assert_true(json_equal(json_at(parse_json(usual->out), "unseen"),
                               parse_json("{\"user\": 0.0, \"session\": 1.0, \"tags\": 0.5, "
                                          "\"both\": 1.0}")));
        for (int i = 0; i < 2; i++) {
            process *p = sheaf("%s run%d respelled.csv", i ? "eval" : "predict", servers);
            assert_exit(p, 0, "100% of the ids of \"user\" are unseen, against about 0%");
            assert_null(strstr(p->err, "session"));
        }
    }
}

TEST(ids_that_were_never_admitted_and_runs_without_validation_give_no_warning) {
    write_visit_job();
    write_visits("respelled.csv", "u", 0);
    sheaf_ok("train job.yaml --set tables.admit_after=1000 --out strict");
    process *strict = assert_exit(sheaf("eval strict train.csv"), 0, "");
    assert_close(number(parse_json(strict->out), "unseen.user"), 1, 0);
    assert_string_equal(strict->err, "");
    sheaf_ok("train job.yaml --set data.valid=null --out blind");
    assert_string_equal(assert_exit(sheaf("predict blind respelled.csv"), 0, "")->err, "");
}

/* Adam's steps do not depend on the scale of the gradients. */
TEST(labels_on_a_large_scale_train_as_centred_ones_do) {
    GString *rows = g_string_new("house,small,large\n");
    for (int i = 0; i < 200; i++)
        g_string_append_printf(rows, "%d,%d,%d\n", i % 5, i % 5 - 2, 250000 + 4096 * (i % 5 - 2));
    put_file("prices.csv", keep(g_string_free(rows, false), g_free));
    put_file("job.yaml", "data: {train: prices.csv, label: small, categorical: [house]}\n"
                         "loss: mse\n"
                         "model: {type: deepfm, hidden: [8]}\n"
                         "optimizer: {type: adam, lr: 0.02}\n"
                         "train: {batch: 20, epochs: 3}\n");
    const char *large = "train job.yaml --set data.label=large --set model.output_offset=250000";
    sheaf_ok("train job.yaml --out small");
    sheaf_ok("%s --set model.output_scale=4096", large);
    series small = predictions_in(sheaf_ok("predict small prices.csv"));
    series scaled = predictions_in(sheaf_ok("predict run prices.csv"));
    for (int i = 0; i < scaled.count; i++) scaled.values[i] = (scaled.values[i] - 250000) / 4096;
    assert_true(largest_gap(small, scaled) < 0.01 && small.values[4] - small.values[0] > 2);
    assert_exit(sheaf("%s --resume --set train.epochs=4", large), 2, "model.output_scale");
    assert_exit(sheaf("eval run prices.csv --group-by house"), 2, "two classes");
}

TEST_MAIN(CASE(kept_columns_come_first_as_they_were_and_stay_with_their_rows),
          CASE(the_number_of_threads_changes_no_byte),
          CASE(only_ids_that_used_to_be_known_are_warned_of),
          CASE(ids_that_were_never_admitted_and_runs_without_validation_give_no_warning),
          CASE(labels_on_a_large_scale_train_as_centred_ones_do))
