/* The step loop of workers that keep in step. Between two steps every holder has applied the same
 * updates, so the shards that they save there are of one step. */
#include "worker/trainer.h"

#include "base/clock.h"
#include "graph/models/models.h"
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

/* Whether the servers' tables are read after this step. */
static bool must_flush(const sheaf_trainer *t, int64_t step) {
    return t->cached &&
           (sheaf_trainer_validates_at(t, step) || sheaf_trainer_saves_at(t, step) ||
            step == sheaf_exchange_told(t->exchange).barrier ||
            step == MIN(t->source.schedule.steps, sheaf_exchange_last_step(t->exchange)));
}

/* Sets `*stop` if this step is the last that was asked for. */
static bool run_step(sheaf_trainer *t, const sheaf_batch *now, sheaf_batch *next,
                     const sheaf_tensor *loss, bool *stop, GError **error) {
    int64_t step = t->steps + 1;
    unsigned asks = asks_of(t);
    float sum = 0;
    next->flush = must_flush(t, step);
    if (t->exchange) sheaf_exchange_begin(t->exchange, SHEAF_ROUND_TRAIN, step, asks);
    if ((asks & SHEAF_ASK_SAVE && t->save && !t->save(t->data, t->steps, error)) ||
        !sheaf_executor_step(t->train, now->feeds, next->feeds, error) ||
        !sheaf_trainer_loss(loss, step, &sum, error))
        return false;
    *stop = t->exchange ? step >= sheaf_exchange_last_step(t->exchange) : asks & SHEAF_ASK_STOP;
    if (t->exchange) sheaf_exchange_note_loss(t->exchange, sum);
    t->steps = step;
    if (t->updated) t->updated(t->data, step);
    return t->reporter->stepped(t->reporter, (step - 1) * t->source.workers + t->source.worker, sum,
                                error);
}

bool sheaf_trainer_run(sheaf_trainer *trainer, GError **error) {
    const sheaf_tensor *loss = sheaf_executor_output(trainer->train, SHEAF_OUTPUT_LOSS);
    double started = sheaf_now();
    trainer->save_time = sheaf_clock_now(trainer->clock);
    g_autoptr(sheaf_loader) loader = sheaf_loader_new(&trainer->source, trainer->steps);
    sheaf_batch *next = sheaf_loader_next(loader);
    if (!sheaf_executor_prime(trainer->train, next->feeds, error) ||
        !sheaf_trainer_validate(trainer, error))
        return false;
    for (bool stop = false; !stop && trainer->steps < sheaf_trainer_end(trainer);) {
        const sheaf_batch *now = next;
        double since = sheaf_now();
        next = sheaf_loader_next(loader);
        sheaf_timeline_note(trainer->timeline, SHEAF_LOADING, since);
        if (!run_step(trainer, now, next, loss, &stop, error) ||
            !sheaf_trainer_validate(trainer, error))
            return false;
    }
    return sheaf_trainer_finish(trainer, started, error);
}
