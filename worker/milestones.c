#include "worker/milestones.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "rpc/control.h"
#include "worker/evaluate.h"

enum { CHECKPOINT_SECONDS = 300 };

static bool diverged(const char *what, int64_t step, GError **error) {
    return sheaf_fail(error,
                      "the %s is not finite at step %" PRId64
                      "; lower optimizer.lr, or scale the numerics with data.numeric_transform",
                      what, step);
}

static sheaf_evaluator evaluator_into(const sheaf_trainer *t, sheaf_tallies *tallies) {
    return (sheaf_evaluator){.executor = t->evaluate,
                             .heads = t->heads,
                             .exchange = t->exchange,
                             .step = t->steps,
                             .sink = sheaf_sink_tallies,
                             .data = tallies};
}

static bool validate(const sheaf_trainer *t, GError **error) {
    g_autoptr(sheaf_tallies) tallies = sheaf_tallies_new(t->heads, SHEAF_VALIDATION_BINS);
    sheaf_evaluator evaluator = evaluator_into(t, tallies);
    sheaf_source source = t->source;
    source.rows = t->valid;
    if (!sheaf_evaluate(&evaluator, source, error)) return false;
    if (!isfinite(sheaf_tallies_loss(tallies))) return diverged("validation loss", t->steps, error);
    g_autoptr(ProtobufCMessage) share = &sheaf_tallies_export(tallies, t->steps)->base;
    return t->reporter->evaluated(t->reporter, (Sheaf__Evaluation *)share, error);
}

bool sheaf_trainer_loss(const sheaf_tensor *loss, int64_t step, float *sum, GError **error) {
    *sum = loss->data ? *(const float *)loss->data : NAN;
    return isfinite(*sum) || diverged("loss", step, error);
}

bool sheaf_trainer_validates_at(const sheaf_trainer *trainer, int64_t step) {
    return trainer->valid->count && (step == sheaf_trainer_end(trainer) ||
                                     sheaf_evaluation_follows(trainer->evaluations, step));
}

bool sheaf_trainer_validate(sheaf_trainer *trainer, GError **error) {
    if (!sheaf_trainer_validates_at(trainer, trainer->steps) ||
        trainer->steps <= trainer->evaluated)
        return true;
    double since = sheaf_now();
    bool done = validate(trainer, error);
    trainer->seconds -= sheaf_now() - since;
    sheaf_timeline_note(trainer->timeline, SHEAF_EVALUATING, since);
    trainer->evaluated = trainer->steps;
    if (trainer->saves_evaluated && !trainer->last_step)
        trainer->last_step = trainer->reporter->last_step(trainer->reporter);
    return done;
}

/* Any other step's model shows that it is sound by the next step's loss. The last step's own rows
 * are those whose weights have just changed. */
bool sheaf_trainer_check_model(sheaf_trainer *trainer, GError **error) {
    if (trainer->steps <= trainer->checked) return true;
    trainer->checked = trainer->steps;
    g_autoptr(sheaf_tallies) tallies = sheaf_tallies_new(trainer->heads, SHEAF_VALIDATION_BINS);
    sheaf_evaluator evaluator = evaluator_into(trainer, tallies);
    g_auto(sheaf_batch) batch = {0};
    return sheaf_evaluate_batch(&evaluator, &trainer->source, trainer->steps, &batch, error) &&
           (isfinite(sheaf_tallies_loss(tallies)) ||
            diverged("loss after the update", trainer->steps, error));
}

bool sheaf_trainer_finish(sheaf_trainer *trainer, double started, GError **error) {
    trainer->seconds += sheaf_now() - started;
    if (!sheaf_trainer_check_model(trainer, error)) return false;
    if (trainer->exchange)
        sheaf_exchange_begin(trainer->exchange, SHEAF_ROUND_FINISH, trainer->steps, 0);
    return true;
}

int64_t sheaf_trainer_end(const sheaf_trainer *trainer) {
    return trainer->last_step ?: trainer->total_steps;
}

int64_t sheaf_trainer_last_save(const sheaf_trainer *trainer, int64_t step) {
    int64_t every = trainer->checkpoint_every.steps;
    int64_t periodic = every ? step - step % every : 0;
    int64_t evaluated =
        trainer->saves_evaluated ? sheaf_evaluation_latest(trainer->evaluations, step) : 0;
    return MAX(periodic, evaluated);
}

static int64_t latest_save(const sheaf_trainer *t) {
    return MAX(t->saved, t->saved_at_rest);
}

bool sheaf_trainer_saves_at(const sheaf_trainer *trainer, int64_t step) {
    return step > latest_save(trainer) && sheaf_trainer_last_save(trainer, step) == step;
}

/* A file that comes after a long wait has a whole period to be trained in. */
static double last_save_time(const sheaf_trainer *t) {
    return t->steps == t->source.schedule.steps ? t->save_time : MAX(t->save_time, t->wake_time);
}

bool sheaf_trainer_save_is_wanted(sheaf_trainer *trainer) {
    if (trainer->source.worker || trainer->steps <= latest_save(trainer) ||
        trainer->reporter->is_writing(trainer->reporter))
        return false;
    double now = sheaf_clock_now(trainer->clock);
    unsigned requests = trainer->reporter->saves_requested(trainer->reporter);
    sheaf_period every = trainer->checkpoint_every;
    bool timely =
        !every.steps && now - last_save_time(trainer) >= (every.seconds ?: CHECKPOINT_SECONDS);
    bool asked = requests != trainer->saves_granted && trainer->steps >= trainer->begun;
    if (asked) trainer->saves_granted = requests;
    if (timely || asked) trainer->save_time = now;
    return timely || asked;
}

bool sheaf_trainer_stop_is_wanted(const sheaf_trainer *trainer) {
    return !trainer->source.worker && trainer->reporter->stop_requested(trainer->reporter);
}
