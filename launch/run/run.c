#include "launch/run/run.h"

#include <inttypes.h>

#include "launch/run/folder.h"
#include "launch/run/progressive.h"
#include "launch/warm/warm_start.h"
#include "serve/metrics_report.h"
#include "serve/unseen.h"
#include "worker/evaluation_steps.h"

/* The detail that says how the tables admit, evict and store keys. */
#define TABLE_RULES "tables"

/* A best checkpoint that cannot be read is no reason not to go on, unless the storage is at fault.
 */
static bool check_best(const sheaf_checkpoints *all, sheaf_restart_point *point, GError **error) {
    sheaf_run_state state = sheaf_run_state_load(point->step, point->details, false);
    int64_t best_step = state.best.step;
    sheaf_run_state_clear(&state);
    if (!best_step || best_step == point->step) return true;
    g_autoptr(GError) failure = NULL;
    g_autoptr(sheaf_checkpoint) best = sheaf_checkpoint_open(all, best_step, &failure);
    point->lost_best = g_error_matches(failure, SHEAF_ERROR, SHEAF_ERROR_INPUT);
    if (point->lost_best)
        g_ptr_array_add(point->warnings,
                        g_strdup_printf("%s; that was the best model, so the search for one starts "
                                        "again at step %" PRId64,
                                        failure->message, point->step));
    else if (!best)
        g_propagate_error(error, g_steal_pointer(&failure));
    return best || point->lost_best;
}

bool sheaf_restart_point_find(const sheaf_checkpoints *all, sheaf_restart_point *point,
                              GError **error) {
    *point = (sheaf_restart_point){.warnings = g_ptr_array_new_with_free_func(g_free)};
    if (!sheaf_checkpoint_latest(all, &point->step, error)) return false;
    if (!point->step) return true;
    g_autoptr(sheaf_checkpoint) latest = sheaf_checkpoint_find(all, point->warnings, error);
    if (!latest) return false;
    point->step = latest->step;
    point->details = json_incref(latest->details);
    return check_best(all, point, error);
}

void sheaf_restart_point_clear(sheaf_restart_point *point) {
    json_decref(point->details);
    if (point->warnings) g_ptr_array_unref(point->warnings);
}

/* Whether the processes will evaluate the run's present step as soon as they start. */
static bool evaluation_is_due(const sheaf_run *run) {
    const sheaf_schedule *schedule = &run->progress.schedule;
    int64_t step = run->state.step;
    sheaf_evaluation_steps evaluations = {.steps_per_epoch = schedule->steps_per_epoch,
                                          .every = run->setting.job->eval_every};
    return run->validates && step > run->state.latest.step &&
           (sheaf_evaluation_follows(evaluations, step) || step >= schedule->steps);
}

/* The intake goes on as it is, unless it has removed rows that are needed again. */
static bool rewind_following(sheaf_run *run, GError **error) {
    const sheaf_run_setting *setting = &run->setting;
    sheaf_tallies_free(run->scores);
    run->scores =
        sheaf_progressive_load(&setting->job->objective.heads, run->state.unlogged_scores);
    if (run->intake && sheaf_intake_rewind(run->intake, run->state.step)) return true;
    sheaf_intake_free(run->intake);
    sheaf_intake_options options = {.job = setting->job,
                                    .platform = setting->platform,
                                    .folder = setting->folder,
                                    .inbox = run->inbox};
    run->intake = sheaf_intake_new(&options, run->state.step, error);
    return run->intake != NULL;
}

static void show_figures(const sheaf_run *run) {
    const sheaf_progress *progress = &run->progress;
    sheaf_monitor_note_job(
        run->setting.monitor,
        (sheaf_job_figures){
            .step = run->state.step,
            .total_steps = sheaf_progress_has_end(progress) ? progress->schedule.steps : 0,
            .examples = run->state.examples,
            .recoveries = run->recoveries,
            .steps_repeated = run->steps_repeated,
            .saved_step = sheaf_committer_saved(run->committer),
            .loss = progress->loss,
            .examples_per_second = progress->running ? sheaf_progress_recent_rate(progress) : 0});
}

sheaf_restart_point sheaf_run_latest_point(const sheaf_run *run) {
    return (sheaf_restart_point){.step = sheaf_committer_saved(run->committer),
                                 .details = json_incref(sheaf_committer_details(run->committer))};
}

bool sheaf_run_rewind(sheaf_run *run, const sheaf_restart_point *point, GError **error) {
    for (guint i = 0; point->warnings && i < point->warnings->len; i++)
        sheaf_console_warn(run->setting.console, "%s", (const char *)point->warnings->pdata[i]);
    bool same_validation = sheaf_dataset_compare(point->details, run->data_details,
                                                 SHEAF_VALID_ROWS) == SHEAF_SAME_ROWS;
    sheaf_run_state_clear(&run->state);
    run->state = sheaf_run_state_load(point->step, point->details, same_validation);
    run->approved = point->step;
    if (!run->inbox) /* an earlier release's manifest does not count them */
        run->state.examples = sheaf_schedule_examples(&run->progress.schedule, point->step);
    if (point->lost_best) sheaf_evaluation_set(&run->state.best, 0, NULL);
    sheaf_early_stopping_choose(run->early_stopping, &run->state);

    bool same_rules = json_equal(json_object_get(point->details, TABLE_RULES),
                                 json_object_get(run->data_details, TABLE_RULES));
    sheaf_storage *storage = run->checkpoints.storage;
    int shards = sheaf_layout_holders(sheaf_job_layout(run->setting.job));
    g_autofree char *summary = g_build_filename(run->setting.folder, SHEAF_RUN_SUMMARY, NULL);
    return sheaf_storage_remove(storage, summary, error) &&
           sheaf_committer_rewind(run->committer, point->step, shards, same_rules, error) &&
           sheaf_metrics_log_rewind(run->log, point->step, evaluation_is_due(run), error) &&
           (!run->inbox || rewind_following(run, error)) &&
           sheaf_storage_sync(storage, run->setting.folder, error);
}

sheaf_run *sheaf_run_new(const sheaf_run_setting *setting, const sheaf_dataset *dataset,
                         sheaf_inbox *inbox, const sheaf_restart_point *point, GError **error) {
    const sheaf_job *job = setting->job;
    sheaf_storage *storage = setting->platform->storage;
    sheaf_schedule schedule = sheaf_job_schedule(job, dataset->train->count);
    bool validates = dataset->valid->count > 0;
    g_autoptr(sheaf_run) run = g_new(sheaf_run, 1);
    *run = (sheaf_run){
        .setting = *setting,
        .data_details = json_copy(dataset->details),
        .validates = validates,
        .early_stopping = {validates ? job->patience : 0, schedule.steps_per_epoch},
        .checkpoints = sheaf_folder_checkpoints(storage, setting->folder),
        .log = sheaf_metrics_log_new(storage, setting->folder, error),
        .progress = {.clock = setting->platform->clock, .schedule = schedule},
        .inbox = inbox,
        .earlier_seconds = json_number_value(json_object_get(point->details, "seconds")),
        .recoveries = json_integer_value(json_object_get(point->details, "recoveries")),
        .steps_repeated = json_integer_value(json_object_get(point->details, "steps_repeated")),
    };
    sheaf_unseen_keep_sample(dataset->valid, run->data_details);
    json_object_set_new(run->data_details, TABLE_RULES,
                        json_pack("{s:I, s:I}", "admit_after",
                                  (json_int_t)job->objective.admit_after, "evict_after",
                                  (json_int_t)job->objective.evict_after));
    if (job->row_precision == SHEAF_ROWS_BF16)
        json_object_set_new(json_object_get(run->data_details, TABLE_RULES), "precision",
                            json_string("bf16"));
    sheaf_committer_options saving = {.keep = job->keep_checkpoints,
                                      .incremental = job->incremental};
    run->committer = sheaf_committer_new(&run->checkpoints, saving);
    return run->log && sheaf_run_rewind(run, point, error) ? g_steal_pointer(&run) : NULL;
}

void sheaf_run_free(sheaf_run *run) {
    if (!run) return;
    sheaf_console_hide(run->setting.console);
    sheaf_intake_free(run->intake);
    sheaf_inbox_free(run->inbox);
    sheaf_tallies_free(run->scores);
    json_decref(run->data_details);
    sheaf_run_state_clear(&run->state);
    sheaf_committer_discard_drafts(run->committer);
    sheaf_committer_free(run->committer);
    sheaf_checkpoints_clear(&run->checkpoints);
    sheaf_metrics_log_free(run->log);
    g_free(run);
}

bool sheaf_run_is_rescoring(const sheaf_run *run) {
    return sheaf_early_stopping_needs_score(run->early_stopping, &run->state);
}

void sheaf_run_start(sheaf_run *run, Sheaf__JoinReply *start) {
    bool rescoring = sheaf_run_is_rescoring(run);
    start->resumed_step = rescoring ? run->state.best.step : run->state.step;
    start->saved = rescoring ? run->state.best.step : sheaf_committer_saved(run->committer);
    start->recorded = run->state.step;
    start->checked = run->approved;
    start->evaluated = sheaf_run_evaluated(run);
    start->last_step = sheaf_run_last_step(run);
    run->earlier_seconds += sheaf_progress_seconds(&run->progress);
    sheaf_progress_start(&run->progress, run->state.step);
}

int64_t sheaf_run_evaluated(const sheaf_run *run) {
    return sheaf_run_is_rescoring(run) ? 0 : run->state.latest.step;
}

bool sheaf_run_has_given_up(const sheaf_run *run) {
    return sheaf_early_stopping_gives_up(run->early_stopping, run->state.best.step,
                                         run->state.latest.step);
}

bool sheaf_run_has_steps_left(const sheaf_run *run) {
    return run->state.step < run->progress.schedule.steps && !sheaf_run_has_given_up(run);
}

bool sheaf_run_lacks_best(const sheaf_run *run, int64_t begun) {
    int64_t best = run->early_stopping.patience ? run->state.best.step : 0;
    return best > sheaf_committer_saved(run->committer) && best < begun;
}

int64_t sheaf_run_last_step(const sheaf_run *run) {
    if (sheaf_run_is_rescoring(run)) return run->state.best.step;
    bool past_the_schedule = run->state.step > run->progress.schedule.steps;
    return past_the_schedule || sheaf_run_has_given_up(run) ? run->state.step : 0;
}

sheaf_evaluation sheaf_run_reported_evaluation(const sheaf_run *run) {
    return run->early_stopping.patience && run->state.best.step ? run->state.best
                                                                : run->state.latest;
}

static bool commit(sheaf_run *run, const sheaf_run_state *state, double seconds, GError **error) {
    json_auto_t *details = json_copy(run->data_details);
    json_object_set_new(details, "seconds", json_real(run->earlier_seconds + seconds));
    json_object_set_new(details, "recoveries", json_integer(run->recoveries));
    json_object_set_new(details, "steps_repeated", json_integer(run->steps_repeated));
    sheaf_run_state_store(state, run->early_stopping.patience != 0, details);
    if (!sheaf_metrics_log_sync(run->log, error) ||
        !sheaf_committer_commit(run->committer, state, details, error))
        return false;
    if (json_object_get(details, SHEAF_FROM))
        sheaf_warm_start_remove(run->checkpoints.storage, run->setting.folder);
    if (run->intake) sheaf_intake_saved(run->intake, state->step);
    return true;
}

static bool commit_what_is_ready(sheaf_run *run, GError **error) {
    for (const sheaf_run_state *state; (state = sheaf_committer_ready(run->committer));)
        if (!commit(run, state, sheaf_progress_seconds(&run->progress), error)) return false;
    return true;
}

bool sheaf_run_attend(sheaf_run *run, bool stopping, GError **error) {
    show_figures(run);
    if (run->intake && stopping) sheaf_intake_close(run->intake);
    return !run->intake || sheaf_intake_check(run->intake, error);
}

void sheaf_run_record_scores(sheaf_run *run, const Sheaf__Evaluation *share) {
    if (!run->scores) return;
    sheaf_tallies_merge(run->scores, share);
    run->scores_changed = true;
}

static bool log_line(sheaf_run *run, GError **error) {
    sheaf_run_state *state = &run->state;
    double mean = state->unlogged_sum / (double)state->unlogged_steps;
    state->unlogged_sum = 0;
    state->unlogged_steps = 0;
    g_clear_pointer(&state->unlogged_scores, json_decref);
    g_autoptr(sheaf_tallies) scores = run->scores;
    json_auto_t *progressive = scores ? sheaf_metrics_json(scores) : NULL;
    if (scores)
        run->scores = sheaf_tallies_new(&run->setting.job->objective.heads, SHEAF_PROGRESSIVE_BINS);
    run->scores_changed = false;
    return sheaf_metrics_log_loss(run->log, &run->progress, mean, progressive, error);
}

static void approve(sheaf_run *run) {
    sheaf_committer_approve(run->committer, &run->state);
    run->approved = run->state.step;
}

bool sheaf_run_approve(sheaf_run *run, GError **error) {
    if (run->approved < run->state.step) approve(run);
    return commit_what_is_ready(run, error);
}

/* This step's finite loss shows that the model of the step before is sound. And no worker starts a
 * step before all have reported the evaluation that precedes it, so that model's state is whole. */
bool sheaf_run_record_step(sheaf_run *run, double total, GError **error) {
    sheaf_run_state *state = &run->state;
    approve(run);
    state->step++;
    int64_t examples = run->intake
                           ? sheaf_intake_trained(run->intake, state->step)
                           : sheaf_schedule_batch(&run->progress.schedule, state->step).count;
    if (!examples) return sheaf_fail(error, "a worker reports a step that has no rows");
    double loss = total / (double)examples;
    state->examples += examples;
    state->unlogged_sum += loss;
    state->unlogged_steps++;
    sheaf_progress_step(&run->progress, examples, loss);
    sheaf_console_step(run->setting.console, &run->progress);
    if (state->step % run->setting.job->log_every == 0 && !log_line(run, error)) return false;
    if (run->scores_changed) {
        json_decref(state->unlogged_scores);
        state->unlogged_scores = sheaf_progressive_store(run->scores);
        run->scores_changed = false;
    }
    return commit_what_is_ready(run, error);
}

bool sheaf_run_record_evaluation(sheaf_run *run, sheaf_tallies *tallies, GError **error) {
    sheaf_run_state *state = &run->state;
    bool rescoring = sheaf_run_is_rescoring(run);
    sheaf_evaluation *evaluation = rescoring ? &state->best : &state->latest;
    json_auto_t *json = sheaf_metrics_json(tallies);
    sheaf_evaluation_set(evaluation, rescoring ? state->best.step : state->step, json);
    sheaf_console_evaluation(run->setting.console, &run->progress, *evaluation);
    sheaf_early_stopping_choose(run->early_stopping, state);
    return rescoring || sheaf_metrics_log_evaluation(run->log, &run->progress, *evaluation, error);
}

bool sheaf_run_record_shard(sheaf_run *run, const Sheaf__SavedRequest *saved, GError **error) {
    sheaf_shard_digest digest = {
        .tensors = {.bytes = saved->bytes, .checksum = saved->checksum},
        .index = {.bytes = saved->index_bytes, .checksum = saved->index_checksum}};
    sheaf_committer_add_draft(run->committer, saved->step, (int)saved->shard, saved->draft, digest);
    return commit_what_is_ready(run, error);
}

void sheaf_run_record_usage(sheaf_run *run, const Sheaf__Usage *usage) {
    sheaf_monitor *monitor = run->setting.monitor;
    sheaf_monitor_note_usage(monitor, usage);
    show_figures(run);
    if (usage->endpoint >= (uint32_t)sheaf_layout_endpoints(monitor->layout)) return;
    int index = sheaf_layout_index_at(monitor->layout, (int)usage->endpoint);
    usage = sheaf_monitor_primary(monitor, index);
    for (size_t i = 0; usage && i < MIN(usage->n_tables, usage->n_rows); i++)
        sheaf_metrics_log_count(run->log, index, usage->tables[i], usage->rows[i]);
}

/* The workers have checked the last model themselves. A job that follows files may have had none.
 */
bool sheaf_run_finish(sheaf_run *run, double seconds, GError **error) {
    return (!run->state.step || commit(run, &run->state, seconds, error)) &&
           sheaf_metrics_log_finish(run->log, run->state.step, error);
}
