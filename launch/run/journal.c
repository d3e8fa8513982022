#include "launch/run/journal.h"

#include <errno.h>
#include <inttypes.h>

#include "launch/run/folder.h"
#include "launch/run/resume.h"
#include "launch/run/scores.h"
#include "ps/checkpoint.h"

enum { REMEMBERED_STEPS = 1 << 14 };

static bool cannot_write(const sheaf_journal *journal, GError **error) {
    return sheaf_fail(error, "%s/" SHEAF_RUN_METRICS ": %s", journal->folder, g_strerror(errno));
}

static sheaf_unlogged *unlogged_at(const sheaf_journal *journal, int64_t step) {
    return &journal->unlogged[step % REMEMBERED_STEPS];
}

static int64_t step_of(const json_t *line) {
    return json_integer_value(json_object_get(line, "step"));
}

static double loss_of(const json_t *line) {
    return json_number_value(json_object_get(json_object_get(line, "valid"), "loss"));
}

/* The lowest loss among the steps that are saved, or that may be yet. */
static void choose_best(sheaf_journal *journal) {
    g_autofree char *checkpoints = g_build_filename(journal->folder, SHEAF_RUN_CHECKPOINTS, NULL);
    journal->best = NULL;
    for (size_t i = json_array_size(journal->evaluations); journal->job->patience && i--;) {
        json_t *line = json_array_get(journal->evaluations, i);
        if ((!journal->best || loss_of(line) <= loss_of(journal->best)) &&
            (step_of(line) > journal->saved ||
             sheaf_checkpoint_is_committed(checkpoints, step_of(line))))
            journal->best = line;
    }
}

const json_t *sheaf_journal_kept(const sheaf_journal *journal) {
    return journal->best
               ?: json_array_get(journal->evaluations, json_array_size(journal->evaluations) - 1);
}

int64_t sheaf_journal_last_step(const sheaf_journal *journal) {
    int64_t waited =
        (journal->evaluated - step_of(journal->best)) / journal->progress.schedule.steps_per_epoch;
    return journal->best && waited >= journal->job->patience ? journal->evaluated : 0;
}

static bool go_back(sheaf_journal *journal, const json_t *manifest, GError **error) {
    int64_t step = sheaf_manifest_step(manifest);
    sheaf_unlogged unlogged = {0};
    json_unpack(json_object_get(manifest, "details"), "{s:[FI]}", "unlogged", &unlogged.sum,
                &unlogged.steps);
    *unlogged_at(journal, step) = unlogged;
    journal->progress.step = journal->saved = journal->evaluated = step;
    json_array_clear(journal->evaluations);
    sheaf_tensorboard_rewind(journal->board, step);
    bool rewound = sheaf_resume_rewind(journal->folder, step, journal->evaluations, error);
    choose_best(journal);
    return rewound;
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
        .evaluations = json_array(),
    };
    json_object_set_new(journal->details, "rows", json_integer(dataset->train->count));
    if (journal->metrics || cannot_write(journal, error))
        journal->board = sheaf_tensorboard_new(folder, error);
    return journal->board && go_back(journal, resumed, error) ? g_steal_pointer(&journal) : NULL;
}

bool sheaf_journal_roll_back(sheaf_journal *journal, GError **error) {
    g_autofree char *checkpoints = g_build_filename(journal->folder, SHEAF_RUN_CHECKPOINTS, NULL);
    json_auto_t *manifest =
        journal->saved ? sheaf_checkpoint_find(checkpoints, INT64_MAX, sheaf_warn, error) : NULL;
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
    json_decref(journal->evaluations);
    sheaf_tensorboard_free(journal->board);
    g_free(journal->unlogged);
    g_free(journal);
}

/* `value` is JSON text. */
static bool write_line(const sheaf_journal *journal, const char *key, const char *value,
                       GError **error) {
    fprintf(journal->metrics, "{\"step\": %" PRId64 ", \"epoch\": %" PRId64 ", \"%s\": %s}\n",
            journal->progress.step, sheaf_progress_epoch(&journal->progress), key, value);
    return (!fflush(journal->metrics) || cannot_write(journal, error)) &&
           sheaf_tensorboard_flush(journal->board, error);
}

static void chart_step(sheaf_journal *journal, double loss) {
    int64_t step = journal->progress.step;
    sheaf_tensorboard_scalar(journal->board, step, "train/loss", loss);
    sheaf_tensorboard_scalar(journal->board, step, "train/examples_per_second",
                             sheaf_progress_recent_rate(&journal->progress));
    sheaf_tensorboard_tables(journal->board, step);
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
    chart_step(journal, now->sum / (double)now->steps);
    *now = (sheaf_unlogged){0};
    return write_line(journal, "loss", mean, error);
}

bool sheaf_journal_evaluation(sheaf_journal *journal, Sheaf__Evaluation *const *shares,
                              GError **error) {
    g_autoptr(sheaf_metrics) metrics = sheaf_metrics_new(journal->job->objective.loss);
    for (int i = 0; i < sheaf_job_replicas(journal->job); i++)
        sheaf_metrics_merge(metrics, shares[i]);
    json_t *valid = sheaf_metrics_json(metrics);
    journal->evaluated = journal->progress.step;
    json_array_append_new(journal->evaluations,
                          json_pack("{s:I, s:I, s:o}", "step", (json_int_t)journal->evaluated,
                                    "epoch", (json_int_t)sheaf_progress_epoch(&journal->progress),
                                    "valid", valid));
    choose_best(journal);
    for (void *at = json_object_iter(valid); at; at = json_object_iter_next(valid, at)) {
        g_autofree char *tag = g_strconcat("valid/", json_object_iter_key(at), NULL);
        if (json_is_real(json_object_iter_value(at)))
            sheaf_tensorboard_scalar(journal->board, journal->evaluated, tag,
                                     json_real_value(json_object_iter_value(at)));
    }

    sheaf_progress_hide(&journal->progress);
    fprintf(stderr, "epoch %" PRId64 "  step %" PRId64 "  train loss %.4f  valid:",
            sheaf_progress_epoch(&journal->progress), journal->progress.step,
            journal->progress.loss);
    sheaf_metrics_print(stderr, valid);
    g_autofree char *text = json_dumps(valid, JSON_REAL_PRECISION(15));
    return write_line(journal, "valid", text, error);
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
    json_object_del(journal->details, "best");
    if (journal->best)
        json_object_set_new(journal->details, "best", json_integer(step_of(journal->best)));
    if (!sheaf_checkpoint_commit(checkpoints, step, digests,
                                 sheaf_layout_holders(sheaf_job_layout(journal->job)),
                                 journal->details, error))
        return false;
    journal->saved = step;
    choose_best(journal);
    sheaf_checkpoint_prune(checkpoints, step, journal->job->keep_checkpoints,
                           step_of(journal->best));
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
    if (!commit_last(journal, outcomes, error)) return false;
    sheaf_progress_hide(&journal->progress);
    sheaf_tensorboard_tables(journal->board, journal->saved);
    return sheaf_tensorboard_flush(journal->board, error);
}
