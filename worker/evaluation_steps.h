/* The steps after which a job evaluates its model: the last of each epoch, and each multiple of
 * train.eval_every. The job's own last step is evaluated too, wherever it falls. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t steps_per_epoch;
    int64_t every; /* 0 for none beside the epochs' */
} sheaf_evaluation_steps;

/* The latest of them up to and including `step`, or 0. */
static inline int64_t sheaf_evaluation_latest(sheaf_evaluation_steps steps, int64_t step) {
    return step - MIN(step % steps.steps_per_epoch, steps.every ? step % steps.every : step);
}

/* The first of them after `step`. */
static inline int64_t sheaf_evaluation_next(sheaf_evaluation_steps steps, int64_t step) {
    int64_t to_epoch = steps.steps_per_epoch - step % steps.steps_per_epoch;
    return step + MIN(to_epoch, steps.every ? steps.every - step % steps.every : to_epoch);
}

static inline bool sheaf_evaluation_follows(sheaf_evaluation_steps steps, int64_t step) {
    return sheaf_evaluation_latest(steps, step) == step;
}
