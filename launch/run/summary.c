#include "launch/run/summary.h"

#include <inttypes.h>
#include <math.h>

#include "launch/run/folder.h"
#include "launch/run/scores.h"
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

static json_t *summary_of(const sheaf_journal *journal, const Sheaf__FinishRequest *outcomes) {
    sheaf_layout layout = sheaf_job_layout(journal->job);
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
                                  json_pack("{s:I, s:I, s:f}", "rows", (json_int_t)outcome->rows,
                                            "bytes_received", (json_int_t)outcome->bytes_received,
                                            "cpu_seconds", outcome->cpu));
    }
    seconds += journal->earlier_seconds;
    json_int_t steps = outcomes[0].steps;
    json_int_t examples = sheaf_schedule_examples(&journal->progress.schedule, steps);
    const json_t *kept = sheaf_journal_kept(journal);
    json_t *time = sheaf_time_report_json(journal, outcomes);
    return json_pack(
        "{s:I, s:I, s:f, s:f, s:I, s:O*, s:O*, s:{s:I, s:I, s:I}, s:o, s:o, s:o, s:o*, s:o}",
        "steps", steps, "examples", examples, "seconds", seconds, "examples_per_second",
        (double)examples / seconds, "recoveries", journal->recoveries, "valid",
        json_object_get(kept, "valid"), "best_step",
        journal->job->patience ? json_object_get(kept, "step") : NULL, "rpc", "messages", messages,
        "bytes", bytes, "other_messages", other, "workers", workers, "servers", servers,
        "staleness", staleness_of(layout, outcomes), "cache", cache_of(journal->job, outcomes),
        "time", time);
}

static void print_summary(const sheaf_journal *journal, json_t *summary) {
    int64_t steps = json_integer_value(json_object_get(summary, "steps"));
    printf("%s %" PRId64 " step%s in %.2f s, at %.0f examples/s. The model is in %s\n",
           steps == journal->progress.schedule.steps ? "Trained"
           : sheaf_journal_last_step(journal)        ? "Stopped early after"
                                                     : "Stopped after",
           steps, steps == 1 ? "" : "s", json_real_value(json_object_get(summary, "seconds")),
           json_real_value(json_object_get(summary, "examples_per_second")), journal->folder);
    const json_t *kept = sheaf_journal_kept(journal);
    if (kept && journal->job->patience)
        printf("It is the best one, from epoch %" JSON_INTEGER_FORMAT ".\n",
               json_integer_value(json_object_get(kept, "epoch")));
    if (kept) {
        fputs("Validation:", stdout);
        sheaf_metrics_print(stdout, json_object_get(kept, "valid"));
    }
    fflush(stdout); /* a scheduler may kill this process once another node has left */
    sheaf_time_report_print(json_object_get(summary, "time"));
}

bool sheaf_run_conclude(sheaf_journal *journal, const Sheaf__FinishRequest *outcomes,
                        GError **error) {
    if (!sheaf_journal_close(journal, outcomes, error)) return false;
    json_auto_t *summary = summary_of(journal, outcomes);
    if (!sheaf_folder_save(journal->folder, SHEAF_RUN_SUMMARY, json_incref(summary), error))
        return false;
    print_summary(journal, summary);
    return !journal->job->trace ||
           sheaf_trace_join(journal->folder, sheaf_job_layout(journal->job), error);
}
