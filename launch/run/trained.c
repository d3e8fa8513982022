#include "launch/run/trained.h"

#include <inttypes.h>
#include <string.h>

#include "base/machine.h"
#include "launch/job/paths.h"
#include "launch/plan/lowering.h"
#include "launch/plan/providers.h"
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
                            latest_now != latest->step;
    if (pruned_meanwhile) return sheaf_trained_checkpoint(all, warnings, error);
    g_ptr_array_add(warnings,
                    g_strconcat(failure->message, "; using the last model, not the best", NULL));
    return g_steal_pointer(&latest);
}

/* Refuses a step that has no checkpoint, and names the latest that have. */
static bool check_kept(const sheaf_checkpoints *all, int64_t step, GError **error) {
    enum { MOST_NAMED = 10 };
    bool is_kept = false;
    if (!sheaf_manifest_look_for(all, step, &is_kept, error) || is_kept) return is_kept;
    g_autoptr(GString) kept = g_string_new(NULL);
    int64_t other = INT64_MAX;
    for (int i = 0; i < MOST_NAMED; i++) {
        if (!sheaf_checkpoint_latest_below(all, other, &other, error)) return false;
        if (!other) break;
        g_string_append_printf(kept, "%s%" PRId64, i ? ", " : "", other);
    }
    return sheaf_refuse(error,
                        "%s does not keep step %" PRId64 "; the latest that it keeps are: %s",
                        all->path, step, kept->len ? kept->str : "none");
}

static sheaf_checkpoint *open_checkpoint(const char *folder, int64_t step, GError **error) {
    g_auto(sheaf_checkpoints) all = sheaf_folder_checkpoints(sheaf_disk(), folder);
    if (step)
        return check_kept(&all, step, error) ? sheaf_checkpoint_open(&all, step, error) : NULL;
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

/* A saved plan is for the cluster that it was made for, and a run's folder holds no plug-ins.
 * Scoring needs no card. */
static void fit_to_this_process(sheaf_job *job) {
    sheaf_job_unsplit(job);
    job->uses_card = false;
    g_clear_pointer(&job->plan_path, g_free);
    for (GStrv name = job->providers; *name; name++)
        if (strchr(*name, '/')) {
            g_free(*name);
            *name = g_strdup("fused");
        }
}

static bool add_features(sheaf_schema *schema, const sheaf_feature *extra, GError **error) {
    for (; extra->type; extra++) sheaf_schema_add(schema, *extra);
    sheaf_schema_fault fault = {0};
    if (sheaf_schema_arrange(schema, &fault)) return true;
    g_autofree char *cause = fault.cause;
    return sheaf_refuse(error, "column \"%s\" %s", fault.feature, cause);
}

sheaf_trained *sheaf_trained_open(const char *folder, sheaf_trained_options wanted,
                                  GError **error) {
    g_autoptr(sheaf_trained) model = g_new0(sheaf_trained, 1);
    model->folder = folder;
    sheaf_job *job = model->job = sheaf_stored_job_load(folder, error);
    if (!job || (wanted.extra && !add_features(job->schema, wanted.extra, error)) ||
        !sheaf_job_use(job, wanted.use, error))
        return NULL;
    fit_to_this_process(job);
    if (!sheaf_providers_put_first(job, wanted.plug_ins, error)) return NULL;
    g_autoptr(sheaf_checkpoint) checkpoint = open_checkpoint(folder, wanted.step, error);
    if (!checkpoint) return NULL;
    fit_batch(job, checkpoint->details);
    sheaf_graph *graph = sheaf_lower_job(job, SHEAF_PROGRAM_EVALUATE, NULL, NULL, error);
    if (!graph) return NULL;
    sheaf_scorer_options options = {.schema = job->schema,
                                    .heads = &job->objective.heads,
                                    .batch = job->train.batch,
                                    .threads = (int)wanted.threads ?: sheaf_machine_cores()};
    model->scorer = sheaf_scorer_new(graph, checkpoint, options, error);
    bool opened = model->scorer &&
                  sheaf_dataset_open_candidates(job, sheaf_disk(), folder, checkpoint->details,
                                                model->scorer->scales, error);
    return opened ? g_steal_pointer(&model) : NULL;
}

void sheaf_trained_free(sheaf_trained *model) {
    if (!model) return;
    sheaf_scorer_free(model->scorer);
    sheaf_job_free(model->job);
    g_free(model);
}

sheaf_row_set *sheaf_trained_read(const sheaf_trained *model, char *const *patterns, bool labelled,
                                  GError **error) {
    g_auto(GStrv) files = sheaf_paths_expand(patterns, error);
    return files ? sheaf_dataset_read(model->job, model->scorer->scales, files, labelled, error)
                 : NULL;
}
