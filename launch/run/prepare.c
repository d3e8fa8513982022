#include "launch/run/prepare.h"

#include <inttypes.h>

#include "launch/run/folder.h"

static bool find_restart_point(const sheaf_run_setting *setting, sheaf_inputs *inputs,
                               sheaf_restart_point *point, GError **error) {
    g_auto(sheaf_checkpoints) all =
        sheaf_folder_checkpoints(setting->platform->storage, setting->folder);
    int64_t latest = 0;
    return sheaf_checkpoint_latest(&all, &latest, error) &&
           (!latest || (inputs->check_continues(inputs, error) &&
                        sheaf_restart_point_find(&all, point, error)));
}

/* The key to raise for more steps, or NULL if the job has steps left. */
static const char *key_that_ended(const sheaf_job *job, const sheaf_restart_point *point,
                                  const sheaf_dataset *data) {
    sheaf_schedule schedule = sheaf_job_schedule(job, data->train->count);
    sheaf_early_stopping rules = {job->patience, schedule.steps_per_epoch};
    int64_t evaluated = sheaf_details_evaluated_step(point->details) ?: point->step;
    if (sheaf_early_stopping_gives_up(rules, sheaf_details_best_step(point->details), evaluated))
        return "train.early_stopping";
    if (point->step < schedule.steps) return NULL;
    return job->follows ? "train.steps" : "train.epochs or train.steps";
}

/* A step's rows follow from how many there are. Other rows of the same number can be trained on,
 * but never unannounced. */
static bool check_training_rows(const sheaf_run_setting *setting, const sheaf_restart_point *point,
                                const sheaf_dataset *data, GError **error) {
    const sheaf_job *job = setting->job;
    int64_t before = json_integer_value(json_object_get(point->details, "rows"));
    if (before && before != data->train->count)
        return sheaf_job_refuse(
            job, "data.train", error,
            "has %" PRId64 " rows, but the run was trained on %" PRId64
            "; to go on with other data, start a new run with --from %s and another --out",
            data->train->count, before, setting->folder);
    if (sheaf_dataset_compare(point->details, data->details, SHEAF_TRAIN_ROWS) != SHEAF_OTHER_ROWS)
        return true;
    const char *key = key_that_ended(job, point, data);
    if (key)
        return sheaf_job_refuse(job, "data.train", error,
                                "has changed: its rows differ from those that %s was trained on, "
                                "and that run has no step left for them; raise %s, or start a new "
                                "run from it with --from and "
                                "another --out",
                                setting->folder, key);
    sheaf_console_warn(setting->console,
                       "data.train has changed: its rows differ from those that %s was trained on. "
                       "The steps after %" PRId64
                       " take the new rows; to train on all of them, start a new run with --from",
                       setting->folder, point->step);
    return true;
}

/* A run that has no step left may still lack its summary, or scores on today's validation rows. */
static bool check_complete(const sheaf_run_setting *setting, const sheaf_restart_point *point,
                           const sheaf_dataset *data, bool *complete, GError **error) {
    const char *key = key_that_ended(setting->job, point, data);
    bool other_validation =
        data->valid->count &&
        sheaf_dataset_compare(point->details, data->details, SHEAF_VALID_ROWS) == SHEAF_OTHER_ROWS;
    if (other_validation)
        sheaf_console_warn(setting->console, "the validation rows have changed, so earlier scores "
                                             "no longer count and the kept model is scored anew");
    if (!key || other_validation || point->warnings->len) return true;
    g_autofree char *path = g_build_filename(setting->folder, SHEAF_RUN_SUMMARY, NULL);
    json_auto_t *summary = NULL;
    if (!sheaf_storage_load_json(setting->platform->storage, path, &summary, error)) return false;
    *complete = json_integer_value(json_object_get(summary, "steps")) == point->step;
    if (*complete)
        sheaf_console_say(setting->console,
                          "%s has already trained %" PRId64 " steps; raise %s to go on",
                          setting->folder, point->step, key);
    return true;
}

static void announce(const sheaf_run *run, const sheaf_restart_point *point) {
    sheaf_console *console = run->setting.console;
    int64_t best = sheaf_details_best_step(point->details);
    sheaf_console_announce(console, run->setting.job, &run->progress.schedule);
    if (point->step) sheaf_console_say(console, "Resuming after step %" PRId64, point->step);
    if (best && !run->early_stopping.patience)
        sheaf_console_warn(
            console,
            "the job no longer stops early, so the run's model will be its last, and "
            "not its best, of step %" PRId64,
            best);
}

bool sheaf_run_prepare(const sheaf_run_setting *setting, sheaf_inputs *inputs, bool resume,
                       sheaf_run **run, GError **error) {
    sheaf_platform *platform = setting->platform;
    double since = sheaf_clock_now(platform->clock);
    g_auto(sheaf_restart_point) point = {0};
    if ((resume && !find_restart_point(setting, inputs, &point, error)) ||
        !inputs->parse(inputs, point.details, error))
        return false;
    g_autoptr(sheaf_dataset) data =
        sheaf_dataset_open(setting->job, platform->storage, setting->folder, error);
    bool complete = false;
    if (!data || (point.step && (!check_training_rows(setting, &point, data, error) ||
                                 !check_complete(setting, &point, data, &complete, error))))
        return false;
    /* The job before may have ended between naming its summary and syncing that name. */
    if (complete) return sheaf_storage_sync(platform->storage, setting->folder, error);
    if (!inputs->keep(inputs, error)) return false;
    sheaf_inbox *inbox =
        setting->job->follows ? inputs->follow(inputs, data->details, error) : NULL;
    if (setting->job->follows && !inbox) return false;
    *run = sheaf_run_new(setting, data, inbox, &point, error);
    if (!*run) return false;
    (*run)->reading_seconds = sheaf_clock_now(platform->clock) - since;
    announce(*run, &point);
    return true;
}
