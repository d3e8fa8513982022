#include "worker/following.h"

#include "worker/evaluate.h"
#include "worker/milestones.h"

#define LONGEST_PAUSE_SECONDS 0.05

static void take_up(sheaf_trainer *t, sheaf_row_set *file) {
    sheaf_row_set_free(t->file);
    t->source.rows = t->file = file;
    t->source.schedule =
        sheaf_schedule_after(file->before, t->source.schedule.options, file->count);
}

bool sheaf_following_begin(sheaf_trainer *trainer, GError **error) {
    sheaf_row_set *file = NULL;
    trainer->source.schedule = sheaf_schedule_after((sheaf_counts){.steps = trainer->steps},
                                                    trainer->source.schedule.options, 0);
    if (!sheaf_stream_latest(trainer->stream, trainer->steps, &file, error)) return false;
    if (file) take_up(trainer, file);
    return true;
}

void sheaf_following_clear(sheaf_trainer *trainer) {
    g_clear_pointer(&trainer->file, sheaf_row_set_free);
    g_clear_pointer(&trainer->scores, sheaf_tallies_free);
}

bool sheaf_following_score(sheaf_trainer *trainer, const sheaf_batch *batch, bool last,
                           GError **error) {
    int64_t step = trainer->steps;
    if (step <= trainer->recorded) return true;
    if (!trainer->scores)
        trainer->scores = sheaf_tallies_new(trainer->heads, SHEAF_PROGRESSIVE_BINS);
    sheaf_evaluator evaluator = {.executor = trainer->train,
                                 .heads = trainer->heads,
                                 .sink = sheaf_sink_tallies,
                                 .data = trainer->scores};
    if (batch->rows && !sheaf_evaluate_outputs(&evaluator, batch, error)) return false;
    if (!last && step % trainer->log_every && !sheaf_trainer_saves_at(trainer, step)) return true;
    trainer->reporter->scored(trainer->reporter, sheaf_tallies_export(trainer->scores, step));
    g_clear_pointer(&trainer->scores, sheaf_tallies_free);
    return true;
}

/* Caches were flushed with the file's last step, so the holders have the whole model. */
static bool save_if_due(sheaf_trainer *t, GError **error) {
    bool scheduled = !t->source.worker && sheaf_trainer_saves_at(t, t->steps);
    if (!scheduled && !sheaf_trainer_save_is_wanted(t)) return true;
    t->saved_at_rest = t->steps;
    if (t->exchange) sheaf_exchange_begin(t->exchange, SHEAF_ROUND_SAVE, t->steps, 0);
    return !t->save || t->save(t->data, t->steps, error);
}

static bool await_file(sheaf_trainer *t, sheaf_row_set **file, GError **error) {
    for (double pause = 0.001;; pause = MIN(2 * pause, LONGEST_PAUSE_SECONDS)) {
        if (!save_if_due(t, error) || !sheaf_stream_next(t->stream, t->steps, file, error))
            return false;
        if (*file) return true;
        if (!t->reporter->waiting(t->reporter, error)) return false;
        double since = sheaf_now();
        t->clock->sleep(t->clock, pause);
        t->seconds -= sheaf_now() - since;
        t->wake_time = sheaf_clock_now(t->clock);
    }
}

/* In a replay the servers may have gone on to the next file, whose first loss then shows whether
 * this model was sound. */
bool sheaf_following_await(sheaf_trainer *trainer, bool *stop, GError **error) {
    sheaf_reporter *reporter = trainer->reporter;
    bool servers_wait = trainer->steps >= trainer->begun;
    if (servers_wait && !(sheaf_trainer_check_model(trainer, error) &&
                          reporter->checked(reporter, trainer->steps, error)))
        return false;
    g_autoptr(sheaf_row_set) file = NULL;
    if (!await_file(trainer, &file, error)) return false;
    *stop = !file->count;
    if (*stop) return true;
    take_up(trainer, g_steal_pointer(&file));
    if (trainer->exchange)
        sheaf_exchange_begin(trainer->exchange, SHEAF_ROUND_REFILL, trainer->steps, 0);
    return true;
}
