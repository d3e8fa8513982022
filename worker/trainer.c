#include "worker/trainer.h"

#include <inttypes.h>
#include <math.h>

#include "graph/base/clock.h"
#include "graph/models/models.h"
#include "rpc/control_client.h"
#include "worker/evaluate.h"
#include "worker/loader.h"

enum { CHECKPOINT_SECONDS = 300 };

static bool diverged(const char *what, int64_t step, GError **error) {
    return sheaf_fail(error,
                      "the %s is not finite at step %" PRId64
                      "; lower optimizer.lr, or scale the numerics with data.numeric_transform",
                      what, step);
}

static bool validate(const sheaf_trainer *t, GError **error) {
    g_autoptr(sheaf_metrics) metrics = sheaf_metrics_new(t->loss);
    sheaf_source source = t->source;
    source.blocks = t->valid;
    if (!sheaf_evaluate(t->evaluate, t->exchange, t->steps, source, sheaf_sink_metrics, metrics,
                        error))
        return false;
    if (!isfinite(metrics->loss)) return diverged("validation loss", t->steps, error);
    g_autoptr(ProtobufCMessage) share = &sheaf_metrics_export(metrics, t->steps)->base;
    return t->reporter->evaluated(t->reporter, (Sheaf__Evaluation *)share, error);
}

static bool validate_if_due(sheaf_trainer *t, GError **error) {
    const sheaf_schedule *schedule = &t->source.schedule;
    bool due = t->steps == schedule->steps || t->steps % schedule->steps_per_epoch == 0;
    if (!due || !t->valid->count || t->steps <= t->evaluated) return true;
    double since = sheaf_now();
    bool done = validate(t, error);
    t->seconds -= sheaf_now() - since;
    t->evaluated = t->steps;
    return done;
}

typedef struct {
    double time;
    unsigned requests;
} last_save;

/* Between two steps every server has applied the same updates, so the shards are of one step. */
static bool save_is_due(const sheaf_trainer *t, last_save *last) {
    last_save now = {sheaf_now(), t->reporter->saves_requested(t->reporter)};
    bool periodic = t->checkpoint_every ? t->steps % t->checkpoint_every == 0
                                        : now.time - last->time >= CHECKPOINT_SECONDS;
    bool asked = now.requests != last->requests && t->steps >= t->begun;
    if (t->steps <= t->saved || !(periodic || asked)) return false;
    *last = (last_save){now.time, asked ? now.requests : last->requests};
    return true;
}

/* Sets `*stop` if this step is the last that was asked for. */
static bool run_step(sheaf_trainer *t, const sheaf_batch *now, const sheaf_batch *next,
                     const sheaf_tensor *loss, bool save, bool *stop, GError **error) {
    int64_t step = t->steps + 1;
    *stop = t->reporter->stop_requested(t->reporter);
    if (t->exchange)
        sheaf_exchange_begin(t->exchange, SHEAF_ROUND_TRAIN, step,
                             (save ? SHEAF_WISH_SAVE : 0) | (*stop ? SHEAF_WISH_STOP : 0));
    else if (save && !t->save(t->data, t->steps, error))
        return false;
    if (!sheaf_executor_step(t->train, now->feeds, next->feeds, error)) return false;
    float sum = *(const float *)loss->data;
    if (!isfinite(sum)) return diverged("loss", step, error);
    if (t->exchange) {
        *stop = step >= sheaf_exchange_last_step(t->exchange);
        sheaf_exchange_note_loss(t->exchange, sum);
    }
    t->steps = step;
    return t->reporter->stepped(t->reporter, sum, error);
}

bool sheaf_trainer_run(sheaf_trainer *trainer, GError **error) {
    const sheaf_tensor *loss = sheaf_executor_output(trainer->train, SHEAF_OUTPUT_LOSS);
    double started = sheaf_now();
    g_autoptr(sheaf_loader) loader = sheaf_loader_new(&trainer->source, trainer->steps);
    last_save saved = {started, 0};
    const sheaf_batch *next = sheaf_loader_next(loader);
    if (!sheaf_executor_prime(trainer->train, next->feeds, error) ||
        !validate_if_due(trainer, error))
        return false;
    for (bool stop = false; !stop && trainer->steps < trainer->source.schedule.steps;) {
        const sheaf_batch *now = next;
        next = sheaf_loader_next(loader);
        if (!run_step(trainer, now, next, loss, save_is_due(trainer, &saved), &stop, error) ||
            !validate_if_due(trainer, error))
            return false;
    }
    trainer->seconds += sheaf_now() - started;
    if (trainer->exchange)
        sheaf_exchange_begin(trainer->exchange, SHEAF_ROUND_FINISH, trainer->steps, 0);
    return true;
}
