/* Which rows each step uses. It depends on the row count, the batch size and the seed alone, and
 * needs no memory: a shuffle is a permutation that can be computed at any place. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t batch, epochs;
    int64_t steps; /* an upper limit; 0 for none */
    bool shuffle;
    uint64_t seed;
} sheaf_train_options;

/* How often something is done: after so many steps, or seconds. At most one is above 0. */
typedef struct {
    int64_t steps;
    double seconds;
} sheaf_period;

/* How much has been trained. */
typedef struct {
    int64_t steps, examples;
} sheaf_counts;

typedef struct {
    sheaf_train_options options;
    int64_t rows, steps_per_epoch;
    int64_t steps;       /* the number of its last */
    sheaf_counts before; /* what the run has trained before these rows */
} sheaf_schedule;

sheaf_schedule sheaf_schedule_of(sheaf_train_options options, int64_t rows);

/* One pass over a followed file, whatever the options say of epochs and steps. */
sheaf_schedule sheaf_schedule_after(sheaf_counts before, sheaf_train_options options, int64_t rows);

/* The outline of a job that follows files: one epoch without an end, but for `options.steps`. It
 * has no rows, so it cannot give a step's batch. */
sheaf_schedule sheaf_schedule_endless(sheaf_train_options options);

/* Consecutive places in an epoch's order. */
typedef struct {
    int64_t epoch; /* from 1 */
    int64_t first, count;
} sheaf_span;

/* The global batch of `step`, which counts from 1. Past the last step it is empty. */
sheaf_span sheaf_schedule_batch(const sheaf_schedule *schedule, int64_t step);

/* One worker's share. Shares differ by a row at most, and may be empty. */
sheaf_span sheaf_span_slice(sheaf_span span, int worker, int workers);

/* The examples of the run's first `steps` steps. */
int64_t sheaf_schedule_examples(const sheaf_schedule *schedule, int64_t steps);

/* Writes the number of the row at each place of `span`. */
void sheaf_schedule_rows(const sheaf_schedule *schedule, sheaf_span span, int64_t *rows);
