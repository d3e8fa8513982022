#include "launch/run/state.h"

void sheaf_evaluation_set(sheaf_evaluation *to, int64_t step, json_t *metrics) {
    json_incref(metrics);
    json_decref(to->metrics);
    *to = (sheaf_evaluation){step, metrics};
}

void sheaf_run_state_copy(sheaf_run_state *to, const sheaf_run_state *from) {
    json_incref(from->unlogged_scores);
    json_incref(from->latest.metrics);
    json_incref(from->best.metrics);
    sheaf_run_state_clear(to);
    *to = *from;
}

void sheaf_run_state_clear(sheaf_run_state *state) {
    json_decref(state->unlogged_scores);
    json_decref(state->latest.metrics);
    json_decref(state->best.metrics);
    *state = (sheaf_run_state){0};
}

void sheaf_run_state_store(const sheaf_run_state *state, bool best_is_kept, json_t *details) {
    json_object_set_new(details, "unlogged",
                        json_pack("[fI]", state->unlogged_sum, state->unlogged_steps));
    json_object_set_new(details, "examples", json_integer(state->examples));
    if (state->unlogged_scores) json_object_set(details, "unlogged_scores", state->unlogged_scores);
    if (state->latest.step) {
        json_object_set_new(details, "evaluated", json_integer(state->latest.step));
        json_object_set(details, "valid", state->latest.metrics);
    }
    if (state->best.step)
        json_object_set_new(details, best_is_kept ? "best" : "former_best",
                            json_integer(state->best.step));
    if (state->best.metrics) json_object_set(details, "best_valid", state->best.metrics);
}

static int64_t step_in(const json_t *details, const char *key) {
    return json_integer_value(json_object_get(details, key));
}

sheaf_run_state sheaf_run_state_load(int64_t step, json_t *details, bool same_validation) {
    sheaf_run_state state = {.step = step,
                             .examples = json_integer_value(json_object_get(details, "examples")),
                             .unlogged_scores =
                                 json_incref(json_object_get(details, "unlogged_scores"))};
    json_unpack(details, "{s:[FI]}", "unlogged", &state.unlogged_sum, &state.unlogged_steps);
    json_t *scores = same_validation ? details : NULL;
    if (json_object_get(scores, "valid"))
        sheaf_evaluation_set(&state.latest, sheaf_details_evaluated_step(details),
                             json_object_get(scores, "valid"));
    sheaf_evaluation_set(&state.best,
                         sheaf_details_best_step(details) ?: step_in(details, "former_best"),
                         json_object_get(scores, "best_valid"));
    return state;
}

int64_t sheaf_details_best_step(const json_t *details) {
    return step_in(details, "best");
}

int64_t sheaf_details_evaluated_step(const json_t *details) {
    return step_in(details, "evaluated");
}
