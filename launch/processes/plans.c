#include "launch/processes/plans.h"

#include "graph/ir/print.h"
#include "launch/plan/lowering.h"
#include "launch/run/dataset.h"

/* Of a batch of files that are yet to come. A larger one still works. */
enum { MOST_PLANNED_ROWS = 1 << 16 };

static void take_fingerprint(const char *pass, const sheaf_graph *graph, void *fingerprint) {
    if (g_str_equal(pass, "order"))
        *(uint64_t *)fingerprint = sheaf_graph_fingerprint(graph, *(uint64_t *)fingerprint);
}

/* A cosine comes down over the whole job, whose length follows from its rows. Any other schedule
 * goes on from the `inherited` steps. */
static void fit_schedules(sheaf_job *job, int64_t rows, int64_t inherited) {
    sheaf_rate_schedule *schedules[] = {&job->objective.dense.schedule,
                                        &job->objective.sparse.schedule};
    for (size_t i = 0; i < G_N_ELEMENTS(schedules); i++)
        if (schedules[i]->type == SHEAF_RATE_COSINE && !schedules[i]->steps) {
            schedules[i]->steps = sheaf_job_schedule(job, rows).steps;
            schedules[i]->after = inherited;
        }
}

/* A batch may be set far above the rows that there are, to train on all of them at once. */
static int64_t largest_slice(const sheaf_job *job, int64_t rows) {
    sheaf_job fitted = *job;
    if (job->follows) rows = MOST_PLANNED_ROWS;
    fitted.train.batch = MIN(rows, job->train.batch);
    return sheaf_job_slice(&fitted);
}

sheaf_plans *sheaf_plans_new(const sheaf_job *job, sheaf_storage *storage, const char *folder,
                             GError **error) {
    sheaf_job fitted = *job;
    g_autoptr(sheaf_dataset) data = sheaf_dataset_open(job, storage, folder, error);
    if (!data) return NULL;
    g_autoptr(sheaf_plans) plans = g_rc_box_new0(sheaf_plans);
    plans->inherited = sheaf_dataset_inherited(data->details);
    fit_schedules(&fitted, data->train->count, plans->inherited.steps);
    plans->slices[SHEAF_PROGRAM_TRAIN] = largest_slice(job, data->train->count);
    plans->slices[SHEAF_PROGRAM_EVALUATE] =
        largest_slice(job, MAX(data->train->count, data->valid->count));
    sheaf_watcher watcher = {take_fingerprint, &plans->fingerprint};
    for (size_t program = 0; program < G_N_ELEMENTS(plans->graphs); program++) {
        plans->graphs[program] = sheaf_lower_job(&fitted, program, NULL, &watcher, error);
        if (!plans->graphs[program]) return NULL;
    }
    return g_steal_pointer(&plans);
}

static void plans_clear(gpointer data) {
    sheaf_plans *plans = data;
    for (size_t i = 0; i < G_N_ELEMENTS(plans->graphs); i++) sheaf_graph_free(plans->graphs[i]);
}

void sheaf_plans_free(sheaf_plans *plans) {
    if (plans) g_rc_box_release_full(plans, plans_clear);
}
