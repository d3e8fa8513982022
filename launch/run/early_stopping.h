/* The rules of early stopping: which model is the best, and when to give up on a better one. */
#pragma once

#include "launch/run/state.h"

typedef struct {
    int64_t patience; /* epochs; 0 if the job does not stop early */
    int64_t steps_per_epoch;
} sheaf_early_stopping;

/* Whether the best model must be scored on today's validation rows before any is compared with it.
 */
bool sheaf_early_stopping_needs_score(sheaf_early_stopping rules, const sheaf_run_state *state);

/* Makes the model of the state's own step the best, if it is evaluated and its loss is the lowest.
 * Of two with the same loss, the earlier stays. */
void sheaf_early_stopping_choose(sheaf_early_stopping rules, sheaf_run_state *state);

/* Whether a run that is evaluated at `step` has gone too long since its best model. */
bool sheaf_early_stopping_gives_up(sheaf_early_stopping rules, int64_t best_step, int64_t step);
