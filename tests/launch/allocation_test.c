/* A steady step allocates nothing. Allocations are counted through ASan, under `make sanitize`. */
#include <stdio.h>

#include "data/batch.h"
#include "launch/plan/lowering.h"
#include "launch/run/dataset.h"
#include "ps/variables.h"
#include "tests/support/program.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern int __sanitizer_install_malloc_and_free_hooks(void (*)(const void *, size_t),
                                                     void (*)(const void *)) __attribute__((weak));

static _Thread_local int allocations;

static void on_malloc(const void *block G_GNUC_UNUSED, size_t bytes G_GNUC_UNUSED) {
    allocations++;
}

static void on_free(const void *block G_GNUC_UNUSED) {}

static void assert_steady(const sheaf_job *job, const sheaf_dataset *data) {
    g_autoptr(sheaf_variables) variables = sheaf_variables_new();
    sheaf_graph *graph = must(sheaf_lower_job(job, SHEAF_PROGRAM_TRAIN, NULL, NULL, &error));
    g_autoptr(sheaf_executor) executor = must(sheaf_executor_new(
        graph, (sheaf_executor_options){.store = &variables->store, .batch = job->train.batch},
        &error));
    sheaf_source source = {.rows = data->train,
                           .schedule = sheaf_schedule_of(job->train, data->train->count),
                           .scales = NULL,
                           .workers = 1};
    g_auto(sheaf_batch) batch = {0};
    for (int step = 1; step <= 20; step++) {
        allocations = 0;
        sheaf_batch_fill(&batch, &source, step);
        must(sheaf_executor_step(executor, batch.feeds, NULL, &error));
        if (step == 1) assert_true(allocations > 0);
        if (step > 3) assert_int_equal(allocations, 0);
    }
}

TEST(a_steady_step_allocates_nothing) {
    if (!__sanitizer_install_malloc_and_free_hooks) {
        skip();
        return;
    }
    __sanitizer_install_malloc_and_free_hooks(on_malloc, on_free);
    write_click_job(4000);
    sheaf_overrides overrides = {.set = (char *[]){"train.batch=200", "model.dropout=0.1", NULL}};
    sheaf_job *job = keep(must(sheaf_job_load("job.yaml", &overrides, &error)), sheaf_job_free);
    must(sheaf_dataset_prepare(job, ".", NULL, 1e9, &error));
    sheaf_dataset *data =
        keep(must(sheaf_dataset_open(job, sheaf_disk(), ".", &error)), sheaf_dataset_free);
    for (job->model.type = SHEAF_MODEL_LR; job->model.type <= SHEAF_MODEL_DLRM; job->model.type++)
        assert_steady(job, data);
}

TEST_MAIN(CASE(a_steady_step_allocates_nothing))
