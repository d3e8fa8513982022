/* How a job reads its imported model. The fixture's model ends in a Sigmoid, and has an id and a
 * price in one float input. Its run, predictions.csv and resumed.csv are from a Sheaf that had no
 * model.output, and are never regenerated. */
#include "tests/support/program.h"

#define SECOND_SIGMOID "trained with a second sigmoid"
#define TRAIN_ANEW "train job.yaml --out new --set data.max_bad_rows=2"

static void copy_fixture(void) {
    command_ok("cp -r '%s/.' .", source_path("tests/fixtures/run-before-model-output"));
}

static void assert_predicts(const char *expected) {
    process *p = assert_exit(sheaf("predict run rows.csv"), 0, SECOND_SIGMOID);
    assert_contains(p->err, "casts column \"item\" to an id");
    assert_true(largest_gap(predictions_in(p->out), predictions_in(get_file(expected))) < 1e-6);
}

TEST(an_earlier_run_keeps_its_second_sigmoid_and_its_transformed_ids) {
    copy_fixture();
    assert_predicts("predictions.csv");
    assert_exit(sheaf("eval run rows.csv"), 0, SECOND_SIGMOID);
    assert_exit(sheaf("export run --onnx m.onnx"), 0, SECOND_SIGMOID);
}

TEST(it_keeps_them_when_it_resumes) {
    copy_fixture();
    assert_exit(
        sheaf("train job.yaml --resume --set train.epochs=2 --set model.output=probability"), 2,
        "model.output is probability, but to resume run it must stay logit");
    assert_exit(sheaf("train job.yaml --resume --set train.epochs=2 --workers 2 --servers 1"), 0,
                SECOND_SIGMOID);
    assert_predicts("resumed.csv");
}

TEST(a_new_run_prints_the_models_own_probability) {
    copy_fixture();
    assert_contains(sheaf_ok("plan job.yaml"), "a probability\nIds in float inputs: item\n");
    sheaf_ok(TRAIN_ANEW " --set optimizer.lr=0");
    put_file("ask.csv", "item,price\n7,0\n0,3\n");
    process *p = sheaf("predict new ask.csv");
    assert_string_equal(p->err, "");
    series printed = predictions_in(p->out);
    assert_close(printed.values[0], 1 / (1 + exp(-1)), 1e-6);
    assert_close(printed.values[1], 1 / (1 + exp(1 - log(4) / 2)), 1e-6);
    assert_string_equal(sheaf_ok("predict new ask.csv --raw"), p->out);
    assert_exit(sheaf(TRAIN_ANEW " --resume --set model.output=logit"), 2, "must stay probability");
}

TEST(ids_in_a_float_input_are_checked_by_line) {
    static const char *const cases[][2] = {{"2.7", "\"2.7\" is not a whole number"},
                                           {"", "\"\" is not a whole number"},
                                           {"NA", "\"NA\" is not a whole number"},
                                           {"16777217", "\"16777217\" is an id that the model's"},
                                           {"8", "id 8 is out of range"},
                                           {"-1", "id -1 is out of range"}};
    copy_fixture();
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(cases); i++) {
        put_file("rows.csv", text("item,price,clicked\n7.0,,0\n%s,1.5,1\n", cases[i / 2][0]));
        assert_exit(sheaf("train job.yaml --out new --set data.numeric_transform=%s",
                          i % 2 ? "standardize" : "none"),
                    2, text("rows.csv:3: column \"item\": %s", cases[i / 2][1]));
    }
    put_file("rows.csv", "item,price,clicked\n2.7,1,0\n100,1,1\n");
    assert_exit(sheaf("train job.yaml --out new --set data.numeric=item"), 0, "numeric lists it");
}

TEST(model_output_must_fit_the_job) {
    copy_fixture();
    assert_exit(sheaf("plan job.yaml --set model.output=odds"), 2, "one of logit, probability");
    assert_exit(sheaf("plan job.yaml --set model.output=probability --set loss=mse"), 2,
                "only for loss: bce");
    write_click_job(10);
    assert_exit(sheaf("plan job.yaml --set model.output=logit"), 2, "needs model.onnx");
}

TEST(predict_fails_after_printing_numbers_that_are_not_finite) {
    put_file("rows.csv", "a,b,y\n1,0,10\n0,1,-10\n");
    put_file("job.yaml", "{data: {train: rows.csv, label: y, numeric: [a, b]}, model: lr, "
                         "loss: mse, optimizer: {type: sgd, lr: 0.5}}");
    sheaf_ok("train job.yaml");
    put_file("ask.csv", "a,b\n1,1\n3e38,0\n3e38,3e38\n");
    process *p =
        assert_exit(sheaf("predict run ask.csv"), 1, "not finite for 2 of 3 rows, first for row 2");
    assert_int_equal(predictions_in(p->out).count, 3);
}

TEST(kept_columns_stay_with_their_rows_when_an_id_is_out_of_range) {
    copy_fixture();
    sheaf_ok(TRAIN_ANEW);
    put_file("ask.csv", "item,price,name\n1,2,first\n99999,2,lost\n2,1,last\n");
    GStrv plain = keep(g_strsplit(sheaf_ok("predict new ask.csv"), "\n", 0), g_strfreev);
    assert_string_equal(sheaf_ok("predict new ask.csv --keep name"),
                        text("name,prediction\nfirst,%s\nlast,%s\n", plain[1], plain[2]));
}

TEST_MAIN(CASE(kept_columns_stay_with_their_rows_when_an_id_is_out_of_range),
          CASE(an_earlier_run_keeps_its_second_sigmoid_and_its_transformed_ids),
          CASE(it_keeps_them_when_it_resumes), CASE(a_new_run_prints_the_models_own_probability),
          CASE(ids_in_a_float_input_are_checked_by_line), CASE(model_output_must_fit_the_job),
          CASE(predict_fails_after_printing_numbers_that_are_not_finite))
