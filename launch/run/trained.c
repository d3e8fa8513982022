#include "launch/run/trained.h"

#include <string.h>

#include "launch/job/paths.h"
#include "launch/plan/pipeline.h"
#include "launch/run/dataset.h"
#include "launch/run/folder.h"
#include "launch/run/machine.h"
#include "launch/run/progress.h"
#include "launch/run/stored_job.h"
#include "ps/checkpoint.h"

/* The latest sound checkpoint, or under early stopping the best one that it knows of. */
static json_t *choose_checkpoint(const char *checkpoints, GError **error) {
    json_auto_t *latest = sheaf_checkpoint_find(checkpoints, INT64_MAX, sheaf_warn, error);
    int64_t best = json_integer_value(json_object_get(json_object_get(latest, "details"), "best"));
    if (!best || best == sheaf_manifest_step(latest)) return json_incref(latest);
    g_autoptr(GError) damage = NULL;
    json_t *manifest = sheaf_checkpoint_find(checkpoints, best, sheaf_warn, &damage);
    if (manifest) return manifest;
    g_autofree char *warning =
        g_strconcat(damage->message, "; using the last model, not the best", NULL);
    sheaf_warn(warning);
    return json_incref(latest);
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
    sheaf_graph *graph = sheaf_pipeline_run(model->job, SHEAF_PROGRAM_EVALUATE, NULL, NULL, error);
    if (!graph) return NULL;
    model->variables = sheaf_variables_new();
    model->pool = sheaf_pool_new(sheaf_machine_threads(model->job, 1));
    sheaf_executor_options options = {SHEAF_PROGRAM_EVALUATE,
                                      &model->variables->store,
                                      NULL,
                                      model->pool,
                                      sheaf_job_slice(model->job),
                                      NULL};
    model->forward = sheaf_executor_new(graph, options, error);
    g_autofree char *checkpoints = g_build_filename(folder, SHEAF_RUN_CHECKPOINTS, NULL);
    json_auto_t *manifest = model->forward ? choose_checkpoint(checkpoints, error) : NULL;
    if (!manifest || !sheaf_checkpoint_restore(checkpoints, sheaf_manifest_step(manifest),
                                               model->variables, true, error))
        return NULL;
    model->details = json_incref(json_object_get(manifest, "details"));
    return g_steal_pointer(&model);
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
    sheaf_source source = {rows->valid, {.options = model->job->train}, rows->standard, 0, 1};
    return sheaf_evaluate(model->forward, NULL, 0, source, sink, data, error);
}
