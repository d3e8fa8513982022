#include "launch/run/trained.h"

#include <string.h>

#include "base/machine.h"
#include "launch/job/paths.h"
#include "launch/plan/pipeline.h"
#include "launch/run/console.h"
#include "launch/run/dataset.h"
#include "launch/run/stored_job.h"

sheaf_checkpoint *sheaf_trained_checkpoint(const sheaf_checkpoints *all, GPtrArray *warnings,
                                           GError **error) {
    g_autoptr(sheaf_checkpoint) latest = sheaf_checkpoint_find(all, warnings, error);
    int64_t step = latest ? sheaf_details_best_step(latest->details) : 0;
    if (!step || step == latest->step) return g_steal_pointer(&latest);
    g_autoptr(GError) failure = NULL;
    sheaf_checkpoint *best = sheaf_checkpoint_open(all, step, &failure);
    if (best) return best;
    int64_t latest_now = 0;
    if (failure->code != SHEAF_ERROR_INPUT) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return NULL;
    }
    bool pruned_meanwhile = !warnings->len && sheaf_checkpoint_latest(all, &latest_now, NULL) &&
                            latest_now > latest->step;
    if (pruned_meanwhile) return sheaf_trained_checkpoint(all, warnings, error);
    g_ptr_array_add(warnings,
                    g_strconcat(failure->message, "; using the last model, not the best", NULL));
    return g_steal_pointer(&latest);
}

static sheaf_checkpoint *open_checkpoint(const char *folder, GError **error) {
    g_auto(sheaf_checkpoints) all = sheaf_folder_checkpoints(sheaf_disk(), folder);
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    sheaf_checkpoint *checkpoint = sheaf_trained_checkpoint(&all, warnings, error);
    for (guint i = 0; i < warnings->len; i++) sheaf_warn(warnings->pdata[i]);
    return checkpoint;
}

/* train.batch may be far above the rows that training had, and so above what memory holds. */
static void fit_batch(sheaf_job *job, const json_t *details) {
    enum { SMALL_BATCH = 1024 };
    int64_t rows = json_integer_value(json_object_get(details, "rows"));
    job->train.batch = MIN(job->train.batch, MAX(rows, SMALL_BATCH));
}

sheaf_trained *sheaf_trained_open(const char *folder, GError **error) {
    g_autoptr(sheaf_trained) model = g_new0(sheaf_trained, 1);
    model->job = sheaf_stored_job_load(folder, error);
    if (!model->job) return NULL;
    sheaf_job_unsplit(model->job);
    /* A plan is for the cluster that it was saved for, and a run's folder holds no plug-ins. */
    g_clear_pointer(&model->job->plan_path, g_free);
    for (GStrv name = model->job->providers; *name; name++)
        if (strchr(*name, '/')) {
            g_free(*name);
            *name = g_strdup("fused");
        }
    g_autoptr(sheaf_checkpoint) checkpoint = open_checkpoint(folder, error);
    if (!checkpoint) return NULL;
    model->details = json_incref(checkpoint->details);
    fit_batch(model->job, model->details);
    sheaf_graph *graph = sheaf_pipeline_run(model->job, SHEAF_PROGRAM_EVALUATE, NULL, NULL, error);
    if (!graph) return NULL;
    model->variables = sheaf_variables_new();
    model->pool = sheaf_pool_new(sheaf_job_threads(model->job, 1));
    sheaf_executor_options options = {SHEAF_PROGRAM_EVALUATE,
                                      &model->variables->store,
                                      NULL,
                                      model->pool,
                                      sheaf_job_slice(model->job),
                                      NULL};
    model->forward = sheaf_executor_new(graph, options, error);
    return model->forward && sheaf_checkpoint_restore(checkpoint, model->variables, true, error)
               ? g_steal_pointer(&model)
               : NULL;
}

void sheaf_trained_free(sheaf_trained *model) {
    if (!model) return;
    json_decref(model->details);
    sheaf_executor_free(model->forward);
    sheaf_pool_free(model->pool);
    sheaf_variables_free(model->variables);
    sheaf_job_free(model->job);
    g_free(model);
}

bool sheaf_trained_apply(const sheaf_trained *model, char *const *patterns, bool labelled,
                         sheaf_output_sink sink, void *data, GError **error) {
    g_auto(GStrv) files = sheaf_paths_expand(patterns, error);
    g_autoptr(sheaf_dataset) rows =
        files ? sheaf_dataset_read(model->job, model->details, files, labelled, error) : NULL;
    if (!rows) return false;
    sheaf_source source = {rows->valid, {.options = model->job->train}, rows->scales, 0, 1};
    sheaf_evaluator evaluator = {.executor = model->forward,
                                 .head = &model->job->objective.head,
                                 .sink = sink,
                                 .data = data};
    return sheaf_evaluate(&evaluator, source, error);
}
