/* The step loop of a worker that runs at its own pace. It fills its next batch while the servers
 * answer, so it needs no loader. */
#include "base/clock.h"
#include "graph/models/models.h"
#include "worker/milestones.h"

static int64_t steps_before(const sheaf_trainer *t, int64_t ticket) {
    return ticket / t->source.workers;
}

static int64_t last_step_of(const sheaf_trainer *t) {
    return MIN(sheaf_trainer_end(t), sheaf_exchange_last_step(t->exchange));
}

/* Fills the dealt slice's batch, and has the next frames ask for its weights. They wait for the
 * latest step before it that is evaluated or saved. A slice past the end waits for good. */
static void ask_for(sheaf_trainer *t, sheaf_turn deal, int64_t rows_done, sheaf_batch *batch) {
    int64_t before = steps_before(t, deal.ticket);
    sheaf_source source = t->source;
    source.worker = (int)(deal.ticket % source.workers);
    double since = sheaf_now();
    sheaf_batch_fill(batch, &source, before + 1);
    sheaf_timeline_note(t->timeline, SHEAF_LOADING, since);

    int64_t saved = MAX(deal.barrier, sheaf_trainer_last_save(t, before));
    int64_t evaluated = t->valid->count ? sheaf_evaluation_latest(t->evaluations, before) : 0;
    int64_t barrier = before < last_step_of(t) ? MAX(saved, evaluated) : INT64_MAX;
    unsigned asks = (barrier == saved ? SHEAF_ASK_SAVE : 0) |
                    (sheaf_trainer_save_is_wanted(t) ? SHEAF_ASK_PAUSE : 0) |
                    (sheaf_trainer_stop_is_wanted(t) ? SHEAF_ASK_STOP : 0);
    sheaf_exchange_begin(t->exchange, SHEAF_ROUND_TRAIN, before, asks);
    sheaf_exchange_tell(t->exchange, (sheaf_turn){deal.ticket, barrier, rows_done}, INT64_MAX);
}

/* Every worker takes part in every evaluation, even if it has had no slice since the last. */
static bool pass_steps(sheaf_trainer *t, int64_t steps, GError **error) {
    while (t->steps < MIN(steps, sheaf_trainer_end(t))) {
        t->steps = MIN(steps, sheaf_evaluation_next(t->evaluations, t->steps));
        if (!sheaf_trainer_validate(t, error)) return false;
    }
    return true;
}

static bool run_tickets(sheaf_trainer *t, sheaf_batch *now, sheaf_batch *next, GError **error) {
    const sheaf_tensor *loss = sheaf_executor_output(t->train, SHEAF_OUTPUT_LOSS);
    sheaf_turn deal = {.ticket = t->steps * t->source.workers + t->source.worker};
    int64_t ticket = deal.ticket;
    ask_for(t, deal, 0, now);
    if (!sheaf_executor_prime(t->train, now->feeds, error) || !sheaf_trainer_validate(t, error))
        return false;
    for (deal.ticket += t->source.workers;; deal = sheaf_exchange_told(t->exchange)) {
        if (!pass_steps(t, MIN(steps_before(t, ticket), last_step_of(t)), error)) return false;
        if (t->steps == last_step_of(t)) return true;
        if (deal.ticket <= ticket || deal.ticket > INT64_MAX / 2)
            return sheaf_fail(error, "server:0 dealt a slice out of turn");
        ask_for(t, deal, now->rows, next);
        float sum = 0;
        if (!sheaf_executor_step(t->train, now->feeds, next->feeds, error) ||
            !sheaf_trainer_loss(loss, t->steps + 1, &sum, error) ||
            !t->updated(t->data, t->steps + 1, error) ||
            !t->reporter->stepped(t->reporter, ticket, sum, error))
            return false;
        sheaf_batch *spare = now;
        now = next;
        next = spare;
        ticket = deal.ticket;
    }
}

bool sheaf_trainer_run_relaxed(sheaf_trainer *trainer, GError **error) {
    double started = sheaf_now();
    trainer->save_time = sheaf_clock_now(trainer->clock);
    g_auto(sheaf_batch) first = {0};
    g_auto(sheaf_batch) second = {0};
    return run_tickets(trainer, &first, &second, error) &&
           sheaf_trainer_finish(trainer, started, error);
}
