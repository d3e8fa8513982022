/* Bounded and asynchronous training. */
#include <signal.h>

#include "tests/support/program.h"

#define JOB "train job.yaml --set data.valid_fraction=0.2 --set model.dropout=0.1 "

TEST(a_bound_of_0_is_synchronous_to_the_bit) {
    static const char *const jobs[] = {
        "--workers 3 --servers 2 --set 'optimizer={type: adam, lr: 0.01}' --set "
        "model.batch_norm=true --set model.batch_norm_over=worker",
        "--workers 2 --servers 1 --set 'tables={admit_after: 2, evict_after: 5}' --set "
        "cluster.micro_batches=2",
        /* Most of these servers hold nothing, and most slices are empty. */
        "--workers 5 --servers 3 --set data.categorical=[] --set data.multi_hot=null --set "
        "model.type=lr --set train.batch=3"};
    write_click_job(420);
    for (size_t i = 0; i < G_N_ELEMENTS(jobs); i++) {
        char *job = text(JOB "%s --set train.epochs=2 --set train.checkpoint_every=5", jobs[i]);
        sheaf_ok("%s --out sync%zu", job, i);
        sheaf_ok("%s --out bounded%zu --set cluster.consistency=bounded --set cluster.staleness=0",
                 job, i);
        assert_same_run(text("bounded%zu", i), text("sync%zu", i));
        assert_int_equal(summary(text("bounded%zu", i), "staleness.max"), 0);
    }
}

/* Each row has an id of its own, whose weight goes a tenth of the way to 1 with each use. */
TEST(every_row_is_used_once_an_epoch) {
    GString *rows = g_string_new("label,id\n");
    for (int i = 0; i < 240; i++) g_string_append_printf(rows, "1,row%d\n", i);
    put_file("rows.csv", keep(g_string_free(rows, false), g_free));
    put_file("job.yaml", "data: {train: rows.csv, label: label, categorical: id, valid: rows.csv}\n"
                         "model: {type: lr}\nloss: mse\ntrain: {batch: 24, epochs: 5}\n"
                         "optimizer: {type: sgd, lr: 0, sparse: {lr: 1.2}}\n");
    sheaf_ok("train job.yaml --workers 4 --servers 2 --set cluster.consistency=async");
    series predictions = predictions_in(sheaf_ok("predict run rows.csv"));
    assert_int_equal(predictions.count, 240);
    for (int i = 0; i < 240; i++) assert_close(predictions.values[i], 1 - pow(0.9, 5), 1e-6);
}

static double steps_done(const char *run) {
    return number(parse_json(sheaf_ok("status %s", run)), "step");
}

TEST(a_stalled_worker_makes_gradients_stale_only_up_to_the_bound) {
    static const char *const modes[] = {"bounded --set cluster.staleness=3", "async"};
    write_click_job(500);
    for (int i = 0; i < 2; i++) {
        char *run = text("run%d", i);
        process *job = start("train job.yaml --workers 3 --servers 2 --set train.epochs=1000000 "
                             "--set cluster.peer_timeout=100 --out %s --set cluster.consistency=%s",
                             run, modes[i]);
        await(steps_logged(run) > 3);
        for (int stall = 0; stall < 3; stall++) {
            GPid worker = pid_of(run, "worker", stall);
            kill(worker, SIGSTOP);
            g_usleep(G_USEC_PER_SEC / 2);
            double before = steps_done(run);
            kill(worker, SIGCONT);
            await(steps_done(run) > before);
        }
        sheaf_ok("stop %s", run);
        assert_exit(finish(job), 0, "");
        double most = summary(run, "staleness.max");
        assert_true(i ? most > 10 : most == 3);
        assert_true(summary(run, "staleness.mean") > 0 && summary(run, "staleness.mean") < most);
        assert_int_equal(steps_logged(run), summary(run, "steps"));
    }
}

TEST(epochs_shorter_than_the_lead_are_each_evaluated) {
    write_click_job(75);
    for (int i = 0; i < 2; i++) {
        sheaf_ok(JOB
                 "--workers 5 --servers 2 --set train.epochs=15 --set train.batch=%d --out run%d "
                 "--set train.checkpoint_every=3 --set cluster.consistency=async",
                 i ? 100 : 40, i);
        char *metrics = get_file(text("run%d/metrics.jsonl", i));
        assert_int_equal(g_strv_length(keep(g_strsplit(metrics, "valid", 0), g_strfreev)) - 1, 15);
        assert_int_equal(losses_of(text("run%d", i)).count, i ? 15 : 30);
    }
}

TEST_MAIN(CASE(a_bound_of_0_is_synchronous_to_the_bit), CASE(every_row_is_used_once_an_epoch),
          CASE(a_stalled_worker_makes_gradients_stale_only_up_to_the_bound),
          CASE(epochs_shorter_than_the_lead_are_each_evaluated))
