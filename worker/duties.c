#include "worker/duties.h"

#include <inttypes.h>
#include <math.h>

#include "graph/base/clock.h"
#include "rpc/control_client.h"
#include "worker/evaluate.h"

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

bool sheaf_trainer_loss(const sheaf_tensor *loss, int64_t step, float *sum, GError **error) {
    *sum = loss->data ? *(const float *)loss->data : NAN;
    return isfinite(*sum) || diverged("loss", step, error);
}

bool sheaf_trainer_validates_at(const sheaf_trainer *trainer, int64_t step) {
    const sheaf_schedule *schedule = &trainer->source.schedule;
    return trainer->valid->count &&
           (step == schedule->steps || step % schedule->steps_per_epoch == 0);
}

bool sheaf_trainer_validate(sheaf_trainer *trainer, GError **error) {
    if (!sheaf_trainer_validates_at(trainer, trainer->steps) ||
        trainer->steps <= trainer->evaluated)
        return true;
    double since = sheaf_now();
    bool done = validate(trainer, error);
    trainer->seconds -= sheaf_now() - since;
    trainer->evaluated = trainer->steps;
    return done;
}

bool sheaf_trainer_saves_at(const sheaf_trainer *trainer, int64_t step) {
    return trainer->checkpoint_every && step % trainer->checkpoint_every == 0 &&
           step > trainer->saved;
}

bool sheaf_trainer_save_is_wanted(sheaf_trainer *trainer) {
    if (trainer->source.worker || trainer->steps <= trainer->saved) return false;
    double now = sheaf_now();
    unsigned requests = trainer->reporter->saves_requested(trainer->reporter);
    bool timely = !trainer->checkpoint_every && now - trainer->save_time >= CHECKPOINT_SECONDS;
    bool asked = requests != trainer->saves_granted && trainer->steps >= trainer->begun;
    if (asked) trainer->saves_granted = requests;
    if (timely || asked) trainer->save_time = now;
    return timely || asked;
}

bool sheaf_trainer_stop_is_wanted(const sheaf_trainer *trainer) {
    return !trainer->source.worker && trainer->reporter->stop_requested(trainer->reporter);
}
