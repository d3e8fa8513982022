#include "launch/run/journal.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>

#include "launch/run/folder.h"
#include "launch/run/resume.h"
#include "ps/checkpoint.h"

enum { REMEMBERED_STEPS = 1 << 14 };

static bool cannot_write(const sheaf_journal *journal, GError **error) {
    return sheaf_fail(error, "%s/" SHEAF_RUN_METRICS ": %s", journal->folder, g_strerror(errno));
}

static sheaf_unlogged *unlogged_at(const sheaf_journal *journal, int64_t step) {
    return &journal->unlogged[step % REMEMBERED_STEPS];
}

static bool go_back(sheaf_journal *journal, const json_t *manifest, GError **error) {
    int64_t step = sheaf_manifest_step(manifest);
    sheaf_unlogged unlogged = {0};
    json_unpack(json_object_get(manifest, "details"), "{s:[FI]}", "unlogged", &unlogged.sum,
                &unlogged.steps);
    *unlogged_at(journal, step) = unlogged;
    journal->progress.step = journal->saved = journal->evaluated = step;
    g_clear_pointer(&journal->valid, json_decref);
    return sheaf_resume_rewind(journal->folder, step, &journal->valid, error);
}

sheaf_journal *sheaf_journal_new(const sheaf_job *job, const char *folder,
                                 const sheaf_dataset *dataset, const json_t *resumed,
                                 GError **error) {
    g_autofree char *path = g_build_filename(folder, SHEAF_RUN_METRICS, NULL);
    const json_t *before = json_object_get(resumed, "details");
    g_autoptr(sheaf_journal) journal = g_new(sheaf_journal, 1);
    *journal = (sheaf_journal){
        .job = job,
        .folder = folder,
        .details = json_incref(dataset->details),
        .earlier_seconds = json_number_value(json_object_get(before, "seconds")),
        .recoveries = json_integer_value(json_object_get(before, "recoveries")),
        .progress = sheaf_progress_of(sheaf_schedule_of(job->train, dataset->train->count)),
        .unlogged = g_new0(sheaf_unlogged, REMEMBERED_STEPS),
        .metrics = fopen(path, "ae"),
    };
    json_object_set_new(journal->details, "rows", json_integer(dataset->train->count));
    return (journal->metrics || cannot_write(journal, error)) && go_back(journal, resumed, error)
               ? g_steal_pointer(&journal)
               : NULL;
}

bool sheaf_journal_roll_back(sheaf_journal *journal, GError **error) {
    g_autofree char *checkpoints = g_build_filename(journal->folder, SHEAF_RUN_CHECKPOINTS, NULL);
    json_auto_t *manifest =
        journal->saved ? sheaf_checkpoint_find(checkpoints, sheaf_warn, error) : NULL;
    return (manifest || !journal->saved) && go_back(journal, manifest, error);
}

static double seconds_since_start(const sheaf_journal *journal) {
    return (double)(g_get_monotonic_time() - journal->progress.started) / 1e6;
}

void sheaf_journal_start(sheaf_journal *journal) {
    if (journal->progress.started) journal->earlier_seconds += seconds_since_start(journal);
    sheaf_progress_start(&journal->progress);
}

void sheaf_journal_free(sheaf_journal *journal) {
    if (!journal) return;
    sheaf_progress_hide(&journal->progress);
    if (journal->metrics) fclose(journal->metrics);
    json_decref(journal->details);
    json_decref(journal->valid);
    g_free(journal->unlogged);
    g_free(journal);
}

/* `value` is JSON text. */
static bool write_line(const sheaf_journal *journal, const char *key, const char *value,
                       GError **error) {
    fprintf(journal->metrics, "{\"step\": %" PRId64 ", \"epoch\": %" PRId64 ", \"%s\": %s}\n",
            journal->progress.step, sheaf_progress_epoch(&journal->progress), key, value);
    return !fflush(journal->metrics) || cannot_write(journal, error);
}

bool sheaf_journal_step(sheaf_journal *journal, double total, GError **error) {
    sheaf_progress *progress = &journal->progress;
    double loss =
        total / (double)sheaf_schedule_batch(&progress->schedule, progress->step + 1).count;
    sheaf_unlogged before = *unlogged_at(journal, progress->step);
    sheaf_progress_step(progress, loss);
    sheaf_unlogged *now = unlogged_at(journal, progress->step);
    *now = (sheaf_unlogged){before.sum + loss, before.steps + 1};
    if (progress->step % journal->job->log_every) return true;
    char mean[32];
    g_snprintf(mean, sizeof mean, "%.9g", now->sum / (double)now->steps);
    *now = (sheaf_unlogged){0};
    return write_line(journal, "loss", mean, error);
}

static json_t *number_or_null(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *sheaf_metrics_json(sheaf_metrics *metrics) {
    double loss = metrics->loss / metrics->weight;
    bool ranks = metrics->kind == SHEAF_LOSS_BCE;
    double score = ranks ? sheaf_metrics_auc(metrics) : sqrt(loss);
    const char *note = !metrics->rows         ? "there are no rows"
                       : metrics->weight <= 0 ? "every row has weight 0"
                       : !isfinite(loss)      ? "the model's output is not finite"
                       : isnan(score)         ? "AUC is undefined, as all rows are of one class"
                                              : NULL;
    return json_pack("{s:I, s:o, s:o, s:s*}", "rows", (json_int_t)metrics->rows, "loss",
                     number_or_null(loss), ranks ? "auc" : "rmse", number_or_null(score), "note",
                     note);
}

static void print_metrics(FILE *stream, json_t *valid) {
    for (void *at = json_object_iter(valid); at; at = json_object_iter_next(valid, at)) {
        json_t *value = json_object_iter_value(at);
        if (json_is_real(value))
            fprintf(stream, "  %s %.4f", json_object_iter_key(at), json_real_value(value));
        if (json_is_string(value)) fprintf(stream, "  (%s)", json_string_value(value));
    }
    fputc('\n', stream);
}

bool sheaf_journal_evaluation(sheaf_journal *journal, Sheaf__Evaluation *const *shares,
                              GError **error) {
    g_autoptr(sheaf_metrics) metrics = sheaf_metrics_new(journal->job->objective.loss);
    for (int i = 0; i < sheaf_job_replicas(journal->job); i++)
        sheaf_metrics_merge(metrics, shares[i]);
    json_decref(journal->valid);
    journal->valid = sheaf_metrics_json(metrics);
    journal->evaluated = journal->progress.step;
    sheaf_progress_hide(&journal->progress);
    fprintf(stderr, "epoch %" PRId64 "  step %" PRId64 "  train loss %.4f  valid:",
            sheaf_progress_epoch(&journal->progress), journal->progress.step,
            journal->progress.loss);
    print_metrics(stderr, journal->valid);
    g_autofree char *text = json_dumps(journal->valid, JSON_REAL_PRECISION(15));
    return write_line(journal, "valid", text, error);
}

static json_t *staleness_of(sheaf_layout layout, const Sheaf__FinishRequest *outcomes) {
    json_int_t most = 0;
    double mean = 0;
    for (int i = layout.workers; i < sheaf_layout_size(layout); i++) {
        most = MAX(most, outcomes[i].max_staleness);
        mean += outcomes[i].mean_staleness / layout.servers;
    }
    return json_pack("{s:I, s:o}", "max", most, "mean", number_or_null(mean));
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
        if (i >= layout.workers)
            json_array_append_new(servers,
                                  json_pack("{s:I, s:I}", "rows", (json_int_t)outcome->rows,
                                            "bytes_received", (json_int_t)outcome->bytes_received));
    }
    seconds += journal->earlier_seconds;
    json_int_t steps = outcomes[0].steps;
    json_int_t examples = sheaf_schedule_examples(&journal->progress.schedule, steps);
    return json_pack("{s:I, s:I, s:f, s:f, s:I, s:O*, s:{s:I, s:I, s:I}, s:o, s:o, s:o*}", "steps",
                     steps, "examples", examples, "seconds", seconds, "examples_per_second",
                     (double)examples / seconds, "recoveries", journal->recoveries, "valid",
                     journal->valid, "rpc", "messages", messages, "bytes", bytes, "other_messages",
                     other, "servers", servers, "staleness", staleness_of(layout, outcomes),
                     "cache", cache_of(journal->job, outcomes));
}

static bool commit(sheaf_journal *journal, int64_t step, double seconds,
                   const sheaf_shard_digest *digests, GError **error) {
    g_autofree char *checkpoints = g_build_filename(journal->folder, SHEAF_RUN_CHECKPOINTS, NULL);
    json_object_set_new(journal->details, "seconds", json_real(journal->earlier_seconds + seconds));
    sheaf_unlogged unlogged = journal->progress.step - step < REMEMBERED_STEPS
                                  ? *unlogged_at(journal, step)
                                  : (sheaf_unlogged){0};
    json_object_set_new(journal->details, "unlogged",
                        json_pack("[fI]", unlogged.sum, unlogged.steps));
    json_object_set_new(journal->details, "recoveries", json_integer(journal->recoveries));
    if (!sheaf_checkpoint_commit(checkpoints, step, digests,
                                 sheaf_layout_holders(sheaf_job_layout(journal->job)),
                                 journal->details, error))
        return false;
    journal->saved = step;
    sheaf_checkpoint_prune(checkpoints, step, journal->job->keep_checkpoints);
    return true;
}

bool sheaf_journal_checkpoint(sheaf_journal *journal, int64_t step,
                              const sheaf_shard_digest *digests, GError **error) {
    return commit(journal, step, seconds_since_start(journal), digests, error);
}

static bool commit_last(sheaf_journal *journal, const Sheaf__FinishRequest *outcomes,
                        GError **error) {
    sheaf_layout layout = sheaf_job_layout(journal->job);
    const Sheaf__FinishRequest *holders = outcomes + sheaf_layout_first_holder(layout);
    int shards = sheaf_layout_holders(layout);
    g_autofree sheaf_shard_digest *digests = g_new(sheaf_shard_digest, (size_t)shards);
    for (int i = 0; i < shards; i++)
        digests[i] = (sheaf_shard_digest){holders[i].shard_bytes, holders[i].shard_checksum};
    return commit(journal, outcomes[0].steps, outcomes[0].seconds, digests, error);
}

bool sheaf_journal_close(sheaf_journal *journal, const Sheaf__FinishRequest *outcomes,
                         GError **error) {
    json_auto_t *summary = summary_of(journal, outcomes);
    if (!commit_last(journal, outcomes, error) ||
        !sheaf_folder_save(journal->folder, SHEAF_RUN_SUMMARY, json_incref(summary), error))
        return false;
    sheaf_progress_hide(&journal->progress);
    printf("%s %" PRId64 " step%s in %.2f s, at %.0f examples/s. The model is in %s\n",
           outcomes[0].steps < journal->progress.schedule.steps ? "Stopped after" : "Trained",
           outcomes[0].steps, outcomes[0].steps == 1 ? "" : "s",
           json_real_value(json_object_get(summary, "seconds")),
           json_real_value(json_object_get(summary, "examples_per_second")), journal->folder);
    if (journal->valid) {
        fputs("Validation:", stdout);
        print_metrics(stdout, journal->valid);
    }
    fflush(stdout); /* a scheduler may kill this process once another node has left */
    return true;
}
