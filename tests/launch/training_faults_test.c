/* Kinds of fault that users have met in other trainers. */
#include "tests/support/program.h"

static void write_small_job(const char *rows) {
    put_file("rows.csv", text("id,x,y\n%s", rows));
    put_file("job.yaml",
             "data: {train: rows.csv, valid: rows.csv, label: y, categorical: id, numeric: x}\n"
             "model: {type: lr}\n"
             "optimizer: {type: sgd, lr: 0.5}\n"
             "train: {batch: 4, log_every: 1}\n");
}

/* At this rate one sighting moves an id's weight by 1 / (rows in its step), and nothing else
 * moves, so the predictions count the sightings. */
TEST(unequal_slices_end_well_and_use_each_row_once) {
    GString *rows = g_string_new(NULL);
    for (int i = 0; i < 103; i++) g_string_append_printf(rows, "%d,0,1000000\n", i);
    write_small_job(keep(g_string_free(rows, false), g_free));
    sheaf_ok("train job.yaml --workers 3 --servers 2 --out run --set loss=mse "
             "--set optimizer.lr=0 --set optimizer.sparse.lr=0.0000005 --set train.batch=10");
    assert_int_equal(summary("run", "examples"), 103);
    series weights = predictions_in(sheaf_ok("predict run rows.csv"));
    int in_the_last_step = 0;
    for (int i = 0; i < 103; i++) {
        in_the_last_step += weights.values[i] > 0.25;
        assert_close(weights.values[i], weights.values[i] > 0.25 ? 1.0 / 3 : 0.1, 1e-5);
    }
    assert_int_equal(in_the_last_step, 3);
}

TEST(three_rows_train_on_four_workers) {
    write_small_job("a,1,1\nb,2,0\nc,3,1\n");
    sheaf_ok("train job.yaml --workers 4 --servers 2 --out run");
    sheaf_ok("train job.yaml --out alone");
    assert_int_equal(summary("run", "examples"), 3);
    assert_int_equal(summary("run", "valid.rows"), 3);
    assert_close(summary("run", "valid.loss"), summary("alone", "valid.loss"), 1e-6);
}

TEST(more_servers_than_parameters_work) {
    write_small_job("a,1,1\nb,2,0\n");
    sheaf_ok("train job.yaml --workers 2 --servers 6 --out run --set data.categorical=[]");
    sheaf_ok("train job.yaml --out alone --set data.categorical=[]");
    assert_close(summary("run", "valid.loss"), summary("alone", "valid.loss"), 1e-6);
    assert_int_equal(survivors_of("run"), 0);
}

TEST(no_server_runs_hot_under_one_huge_layer) {
    write_click_job(200);
    sheaf_ok("train job.yaml --workers 2 --servers 5 --out run --set model.hidden=[4000]");
    double most = 0, total = 0;
    for (int s = 0; s < 5; s++) {
        double bytes = summary("run", text("servers.%d.bytes_received", s));
        most = MAX(most, bytes);
        total += bytes;
    }
    assert_true(total > 0 && most <= 1.2 * total / 5);
}

TEST(negative_missing_and_huge_counts_are_fine_under_log1p) {
    write_small_job("a,-3,1\nb,,0\nc,1e30,1\n");
    sheaf_ok("train job.yaml --out run --set data.numeric_transform=log1p");
    /* One step from zero: the numeric's weight is lr * mean((y - 1/2) x). */
    double weight = 0.5 * (0.5 * -log(4) + 0.5 * log(1e30)) / 3;
    series y =
        predictions_in(sheaf_ok("predict run --raw %s", put_file("new.csv", "id,x\nz,0\nz,-3\n")));
    assert_close(y.values[1] - y.values[0], weight * -log(4), 1e-5);
}

TEST(a_loss_that_is_not_finite_stops_the_job_and_leaves_no_model) {
    write_small_job("a,1e30,1\nb,1e30,0\nc,1e30,1\n");
    for (int servers = 0; servers < 2; servers++) {
        char *run = text("run%d", servers);
        assert_exit(sheaf("train job.yaml --out %s --servers %d --set data.valid=null "
                          "--set train.epochs=5",
                          run, servers),
                    1, "not finite at step 2");
        assert_exit(sheaf("predict %s rows.csv", run), 2, "holds no model");
        assert_int_equal(survivors_of(run), 0);
    }
    assert_exit(
        sheaf("train job.yaml --workers 2 --in-process --set data.valid=null --set train.epochs=5"),
        1, "not finite at step 2");
}

TEST(an_unseen_id_reads_as_zeros) {
    write_small_job("a,0,1\nb,0,1\n");
    sheaf_ok("train job.yaml --servers 2 --out run --set model.type=fm --set model.init_std=1 "
             "--set data.numeric=[] --set data.categorical=[id,x] --set optimizer.sparse.lr=0");
    series y = predictions_in(
        sheaf_ok("predict run --raw %s", put_file("new.csv", "id,x\nnew,0\nnewer,7\na,0\n")));
    assert_close(y.values[0], y.values[1], 0); /* the bias alone */
    assert_true(fabs(y.values[2] - y.values[0]) > 1e-3);
}

TEST(one_class_auc_is_null_with_the_reason) {
    write_small_job("a,1,1\nb,2,1\n");
    assert_contains(sheaf_ok("train job.yaml --workers 2 --out run"), "all rows are of one class");
    assert_true(json_is_null(json_at(read_json("run/summary.json"), "valid.auc")));
    json_t *metrics = parse_json(sheaf_ok("eval run rows.csv"));
    assert_true(json_is_null(json_at(metrics, "auc")));
    assert_contains(json_string_value(json_at(metrics, "note")), "one class");
}

/* At a rate of 0 every output is 0, so every row's loss is ln 2. */
TEST(weighted_losses_are_given_on_one_scale) {
    write_small_job("a,10,1\nb,30,0\n");
    assert_exit(
        sheaf("train job.yaml --set data.numeric=[] --set data.weight=x --set optimizer.lr=0"), 0,
        "train loss_per_row 13.86");
    assert_close(losses_of("run").values[0], 20 * log(2), 1e-6);
    assert_close(summary("run", "valid.loss_per_row"), 20 * log(2), 1e-6);
    assert_close(summary("run", "valid.loss"), log(2), 1e-6);
}

TEST(an_oversized_model_is_refused_with_the_memory_it_needs) {
    write_click_job(10);
    process *p = sheaf("train job.yaml --out run --set model.hidden=[2000000,2000000]");
    assert_contains(assert_exit(p, 2, "needs at least")->err, "TB of memory");
    assert_false(g_file_test("run", G_FILE_TEST_EXISTS));
}

TEST_MAIN(CASE(unequal_slices_end_well_and_use_each_row_once),
          CASE(three_rows_train_on_four_workers), CASE(more_servers_than_parameters_work),
          CASE(no_server_runs_hot_under_one_huge_layer),
          CASE(negative_missing_and_huge_counts_are_fine_under_log1p),
          CASE(a_loss_that_is_not_finite_stops_the_job_and_leaves_no_model),
          CASE(an_unseen_id_reads_as_zeros), CASE(one_class_auc_is_null_with_the_reason),
          CASE(weighted_losses_are_given_on_one_scale),
          CASE(an_oversized_model_is_refused_with_the_memory_it_needs))
