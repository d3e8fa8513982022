#include "launch/run/summary.h"

#include <math.h>

#include "launch/job/sizing.h"
#include "launch/run/folder.h"
#include "launch/run/time_report.h"
#include "launch/run/trace.h"

static json_t *staleness_of(sheaf_layout layout, const Sheaf__FinishRequest *outcomes) {
    json_int_t most = 0;
    double mean = 0;
    for (int i = layout.workers; i < sheaf_layout_size(layout); i++) {
        most = MAX(most, outcomes[i].max_staleness);
        mean += outcomes[i].mean_staleness / layout.servers;
    }
    return json_pack("{s:I, s:o}", "max", most, "mean",
                     isfinite(mean) ? json_real(mean) : json_null());
}

static json_t *cache_of(const sheaf_job *job, const Sheaf__FinishRequest *outcomes) {
    json_int_t hits = 0;
    json_int_t misses = 0;
    for (int i = 0; i < job->workers; i++) {
        hits += (json_int_t)outcomes[i].cache_hits;
        misses += (json_int_t)outcomes[i].cache_misses;
    }
    return sheaf_job_is_cached(job) ? json_pack("{s:f, s:I, s:I}", "hit_rate",
                                                (double)hits / (double)MAX(hits + misses, 1),
                                                "hits", hits, "rows_fetched", misses)
                                    : NULL;
}

static json_t *summary_of(const sheaf_run *run, const Sheaf__FinishRequest *outcomes) {
    const sheaf_job *job = run->setting.job;
    sheaf_layout layout = sheaf_job_layout(job);
    json_t *workers = json_array();
    json_t *servers = json_array();
    json_int_t messages = 0;
    json_int_t bytes = 0;
    json_int_t other = 0;
    double seconds = 1e-6;
    for (int i = 0; i < sheaf_layout_size(layout); i++) {
        const Sheaf__FinishRequest *outcome = &outcomes[i];
        messages += (json_int_t)outcome->messages_sent;
        bytes += (json_int_t)outcome->bytes_sent;
        other += (json_int_t)outcome->other_messages;
        seconds = MAX(seconds, outcome->seconds);
        if (i < layout.workers)
            json_array_append_new(workers, json_pack("{s:f}", "cpu_seconds", outcome->cpu));
        else
            json_array_append_new(servers,
                                  json_pack("{s:I, s:I, s:f}", "rows",
                                            (json_int_t)sheaf_monitor_rows(run->setting.monitor, i),
                                            "bytes_received", (json_int_t)outcome->bytes_received,
                                            "cpu_seconds", outcome->cpu));
    }
    seconds += run->earlier_seconds;
    json_int_t steps = outcomes[0].steps;
    json_int_t examples = run->state.examples;
    sheaf_evaluation reported = sheaf_run_reported_evaluation(run);
    json_auto_t *valid_step = reported.step ? json_integer(reported.step) : NULL;
    const sheaf_platform *here = run->setting.platform;
    sheaf_time_facts facts = {
        .job = job,
        .outcomes = outcomes,
        .reading_seconds = run->reading_seconds,
        .suited = run->setting.local ? sheaf_job_size_for(job, here->cores, here->nodes, false)
                                     : (sheaf_size){0}};
    return json_pack("{s:I, s:I, s:f, s:f, s:I, s:I, s:O*, s:O*, s:O*, s:{s:I, s:I, s:I}, s:o, "
                     "s:o, s:o, s:o*, s:o}",
                     "steps", steps, "examples", examples, "seconds", seconds,
                     "examples_per_second", (double)examples / seconds, "recoveries",
                     run->recoveries, "steps_repeated", run->steps_repeated, "valid",
                     reported.metrics, "valid_step", valid_step, "best_step",
                     job->patience && run->state.best.step ? valid_step : NULL, "rpc", "messages",
                     messages, "bytes", bytes, "other_messages", other, "workers", workers,
                     "servers", servers, "staleness", staleness_of(layout, outcomes), "cache",
                     cache_of(job, outcomes), "time", sheaf_time_report_json(&facts));
}

static const char *outcome_of(const sheaf_run *run) {
    if (run->state.step >= run->progress.schedule.steps) return "Trained";
    return sheaf_run_has_given_up(run) ? "Stopped early after" : "Stopped after";
}

/* summary.json comes last, so that a run that has it is complete. */
bool sheaf_run_conclude(sheaf_run *run, const Sheaf__FinishRequest *outcomes, GError **error) {
    const sheaf_run_setting *setting = &run->setting;
    sheaf_storage *storage = setting->platform->storage;
    g_autofree char *path = g_build_filename(setting->folder, SHEAF_RUN_SUMMARY, NULL);
    json_auto_t *summary = summary_of(run, outcomes);
    if (!sheaf_run_finish(run, outcomes[0].seconds, error) ||
        (setting->job->trace &&
         !sheaf_trace_join(storage, setting->folder, sheaf_job_layout(setting->job), error)) ||
        !sheaf_storage_save_json(storage, path, summary, SHEAF_SAVE_DURABLE | SHEAF_SAVE_ROUNDED,
                                 error))
        return false;
    sheaf_console_summary(setting->console, &run->progress, outcome_of(run), setting->folder,
                          summary);
    return true;
}
