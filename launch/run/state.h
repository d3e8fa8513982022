/* What a run knows at one step, besides its variables. The `details` of a checkpoint's manifest are
 * its only record; nothing is read back from the log of metrics. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* The score of one step's model on the validation rows. */
typedef struct {
    int64_t step;    /* 0 if there is none */
    json_t *metrics; /* as `eval` prints them; NULL if it has yet to be scored on today's rows */
} sheaf_evaluation;

typedef struct {
    int64_t step, examples;
    /* The mean losses of the steps since the last line of metrics. */
    double unlogged_sum;
    json_int_t unlogged_steps;
    json_t *unlogged_scores; /* their progressive scores, as launch/run/progressive.h keeps them */
    sheaf_evaluation latest;
    sheaf_evaluation best; /* whose checkpoint is never pruned */
} sheaf_run_state;

/* Each releases what `*to` held. */
void sheaf_evaluation_set(sheaf_evaluation *to, int64_t step, json_t *metrics);
void sheaf_run_state_copy(sheaf_run_state *to, const sheaf_run_state *from);
void sheaf_run_state_clear(sheaf_run_state *state);

/* Adds the state to a manifest's details. Unless `best_is_kept`, the run's model is its latest. */
void sheaf_run_state_store(const sheaf_run_state *state, bool best_is_kept, json_t *details);

/* From the details of the checkpoint of `step`, which are NULL for step 0. Scores count only if
 * they are of the `same_validation` rows as today's. */
sheaf_run_state sheaf_run_state_load(int64_t step, json_t *details, bool same_validation);

/* The step of the model that the run keeps in place of this checkpoint's own, or 0. */
int64_t sheaf_details_best_step(const json_t *details);
/* The step of the latest evaluation up to this checkpoint, or 0 if none is recorded. */
int64_t sheaf_details_evaluated_step(const json_t *details);
