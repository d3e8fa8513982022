#include "worker/trainer.h"

#include <inttypes.h>
#include <math.h>

#include "graph/models/models.h"
#include "rpc/control_client.h"
#include "worker/evaluate.h"
#include "worker/loader.h"

enum { CHECKPOINT_US = 300 * G_USEC_PER_SEC };

static bool begin(const sheaf_trainer *t, sheaf_round_kind kind, int64_t step, GError **error) {
    return !t->exchange || sheaf_exchange_begin(t->exchange, kind, step, error);
}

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

/* Sets `*stop` if this step is the last that was asked for. */
static bool run_step(sheaf_trainer *t, const sheaf_batch *now, const sheaf_batch *next,
                     const sheaf_tensor *loss, bool *stop, GError **error) {
    int64_t step = t->steps + 1;
    *stop = t->reporter->stop_requested(t->reporter);
    if (*stop && t->exchange) sheaf_exchange_propose_stop(t->exchange, step);
    if (!begin(t, SHEAF_ROUND_TRAIN, step, error) ||
        !sheaf_executor_step(t->train, now->feeds, next->feeds, error))
        return false;
    if (t->exchange) *stop = step >= sheaf_exchange_last_step(t->exchange);
    float sum = *(const float *)loss->data;
    if (!isfinite(sum)) return diverged("loss", step, error);
    t->steps = step;
    return t->reporter->stepped(t->reporter, sum, error);
}

typedef struct {
    gint64 time;
    unsigned requests;
} last_save;

/* Between two steps every server has applied the same updates, so the shards are of one step. */
static bool save_if_due(const sheaf_trainer *t, last_save *last, GError **error) {
    last_save now = {g_get_monotonic_time(), t->reporter->saves_requested(t->reporter)};
    bool due = t->checkpoint_every ? t->steps % t->checkpoint_every == 0
                                   : now.time - last->time >= CHECKPOINT_US;
    if (t->source.worker || !(due || now.requests != last->requests)) return true;
    *last = now;
    return t->exchange ? begin(t, SHEAF_ROUND_SAVE, t->steps, error)
                       : t->save(t->data, t->steps, error);
}

bool sheaf_trainer_run(sheaf_trainer *trainer, GError **error) {
    const sheaf_schedule *schedule = &trainer->source.schedule;
    const sheaf_tensor *loss = sheaf_executor_output(trainer->train, SHEAF_OUTPUT_LOSS);
    gint64 since = g_get_monotonic_time();
    g_autoptr(sheaf_loader) loader = sheaf_loader_new(&trainer->source, trainer->steps);
    last_save saved = {since, 0};
    const sheaf_batch *next = sheaf_loader_next(loader);
    if (!sheaf_executor_prime(trainer->train, next->feeds, error)) return false;
    for (bool stop = false; !stop && trainer->steps < schedule->steps;) {
        const sheaf_batch *now = next;
        next = sheaf_loader_next(loader);
        if (!run_step(trainer, now, next, loss, &stop, error)) return false;
        bool last = trainer->steps == schedule->steps;
        if (last || stop || trainer->steps % schedule->steps_per_epoch == 0) {
            trainer->seconds += (double)(g_get_monotonic_time() - since) / 1e6;
            bool evaluates = last || trainer->steps % schedule->steps_per_epoch == 0;
            if (trainer->valid->count && evaluates && !validate(trainer, error)) return false;
            since = g_get_monotonic_time();
        }
        if (!last && !stop && !save_if_due(trainer, &saved, error)) return false;
    }
    return begin(trainer, SHEAF_ROUND_FINISH, trainer->steps, error);
}
