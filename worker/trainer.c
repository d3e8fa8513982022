/* The step loop of workers that keep in step. Between two steps every holder has applied the same
 * updates, so the shards that they save there are of one step. */
#include "worker/trainer.h"

#include <math.h>

#include "base/clock.h"
#include "graph/models/models.h"
#include "worker/following.h"
#include "worker/loader.h"
#include "worker/milestones.h"

/* Caches must be flushed before a save, so one that is not on the schedule waits for a pause. */
static unsigned asks_of(sheaf_trainer *t) {
    unsigned asks = sheaf_trainer_stop_is_wanted(t) ? SHEAF_ASK_STOP : 0;
    if (t->source.worker) return asks;
    if (sheaf_trainer_saves_at(t, t->steps) || (t->pause && t->steps == t->pause))
        asks |= SHEAF_ASK_SAVE;
    if (t->steps < t->pause || !sheaf_trainer_save_is_wanted(t)) return asks;
    if (t->cached) t->pause = t->steps + 1 + SHEAF_NOTICE;
    return asks | (t->cached ? SHEAF_ASK_PAUSE : SHEAF_ASK_SAVE);
}

static int64_t end_of_source(const sheaf_trainer *t) {
    return MIN(t->source.schedule.steps, sheaf_trainer_end(t));
}

/* Whether the servers' tables are read after this step. */
static bool must_flush(const sheaf_trainer *t, int64_t step) {
    return t->cached && (sheaf_trainer_validates_at(t, step) || sheaf_trainer_saves_at(t, step) ||
                         step == sheaf_exchange_told(t->exchange).barrier ||
                         step == MIN(end_of_source(t), sheaf_exchange_last_step(t->exchange)));
}

/* A lone process on a device does not wait for a step's loss, but prepares the next step meanwhile.
 */
static bool defer_loss(sheaf_trainer *t, int64_t step) {
    float *to = &t->late_losses[step % 2];
    *to = NAN;
    return !t->exchange && !t->stream && sheaf_executor_defer(t->train, SHEAF_OUTPUT_LOSS, to);
}

/* Reports the loss of step `t->steps`, if that is still to do. */
static bool report_late_loss(sheaf_trainer *t, bool next_is_under_way, GError **error) {
    if (!t->owes_loss) return true;
    t->owes_loss = false;
    sheaf_tensor loss = {.data = &t->late_losses[t->steps % 2]};
    float sum = 0;
    return sheaf_executor_await(t->train, !next_is_under_way, error) &&
           sheaf_trainer_loss(&loss, t->steps, &sum, error) &&
           t->reporter->stepped(t->reporter, t->steps - 1, sum, error);
}

/* Sets `*stop` if this step is the last that was asked for. */
static bool run_step(sheaf_trainer *t, const sheaf_batch *now, sheaf_batch *next,
                     const sheaf_tensor *loss, bool *stop, GError **error) {
    int64_t step = t->steps + 1;
    unsigned asks = asks_of(t);
    float sum = 0;
    next->flush = must_flush(t, step);
    if (t->exchange) sheaf_exchange_begin(t->exchange, SHEAF_ROUND_TRAIN, step, asks);
    if (asks & SHEAF_ASK_SAVE && t->save &&
        !(report_late_loss(t, false, error) && t->save(t->data, t->steps, error)))
        return false;
    bool is_late = defer_loss(t, step);
    if (!sheaf_executor_step(t->train, now->feeds, next->feeds, error) ||
        !(is_late ? report_late_loss(t, true, error) : sheaf_trainer_loss(loss, step, &sum, error)))
        return false;
    *stop = t->exchange ? step >= sheaf_exchange_last_step(t->exchange) : asks & SHEAF_ASK_STOP;
    if (t->exchange) sheaf_exchange_note_loss(t->exchange, sum);
    t->steps = step;
    t->owes_loss = is_late;
    if (!t->updated(t->data, step, error)) return false;
    if (is_late) return !sheaf_trainer_validates_at(t, step) || report_late_loss(t, false, error);
    if (t->stream && !sheaf_following_score(t, now, *stop || step == end_of_source(t), error))
        return false;
    return t->reporter->stepped(t->reporter, (step - 1) * t->source.workers + t->source.worker, sum,
                                error);
}

/* Runs the steps that the source has left. */
static bool run_source(sheaf_trainer *t, bool *stop, GError **error) {
    const sheaf_tensor *loss = sheaf_executor_output(t->train, SHEAF_OUTPUT_LOSS);
    g_autoptr(sheaf_loader) loader = sheaf_loader_new(&t->source, t->steps, t->loader_threads);
    sheaf_batch *next = sheaf_loader_next(loader);
    if (!sheaf_executor_prime(t->train, next->feeds, error) || !sheaf_trainer_validate(t, error))
        return false;
    while (!*stop && t->steps < end_of_source(t)) {
        const sheaf_batch *now = next;
        double since = sheaf_now();
        next = sheaf_loader_next(loader);
        sheaf_timeline_note(t->timeline, SHEAF_LOADING, since);
        if (!run_step(t, now, next, loss, stop, error) || !sheaf_trainer_validate(t, error))
            return false;
    }
    return report_late_loss(t, false, error);
}

/* A stop is the usual end of such a job, so its last step is evaluated. */
static bool run_stream(sheaf_trainer *t, bool *stop, GError **error) {
    if (!sheaf_following_begin(t, error) || !run_source(t, stop, error)) return false;
    while (!*stop && t->steps < sheaf_trainer_end(t))
        if (!sheaf_following_await(t, stop, error) || (!*stop && !run_source(t, stop, error)))
            return false;
    t->last_step = t->steps;
    return sheaf_trainer_validate(t, error);
}

bool sheaf_trainer_run(sheaf_trainer *trainer, GError **error) {
    double started = sheaf_now();
    trainer->save_time = sheaf_clock_now(trainer->clock);
    bool stop = false;
    bool done = (trainer->stream ? run_stream : run_source)(trainer, &stop, error) &&
                sheaf_trainer_finish(trainer, started, error);
    sheaf_following_clear(trainer);
    return done;
}
