#include "launch/run/early_stopping.h"

static double loss_of(sheaf_evaluation evaluation) {
    return json_number_value(json_object_get(evaluation.metrics, "loss"));
}

bool sheaf_early_stopping_needs_score(sheaf_early_stopping rules, const sheaf_run_state *state) {
    return rules.patience && state->best.step && !state->best.metrics;
}

void sheaf_early_stopping_choose(sheaf_early_stopping rules, sheaf_run_state *state) {
    if (!rules.patience || !state->step || state->latest.step != state->step ||
        sheaf_early_stopping_needs_score(rules, state))
        return;
    if (!state->best.step || loss_of(state->latest) < loss_of(state->best))
        sheaf_evaluation_set(&state->best, state->step, state->latest.metrics);
}

bool sheaf_early_stopping_gives_up(sheaf_early_stopping rules, int64_t best_step, int64_t step) {
    return rules.patience && best_step &&
           (step - best_step) / rules.steps_per_epoch >= rules.patience;
}
