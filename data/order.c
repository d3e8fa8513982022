#include "data/order.h"

#include <glib.h>

#include "base/random.h"

/* Up to a window of rows are shuffled outright. Beyond that, runs of rows are shuffled first, and
 * then the rows within each window of runs, so that a file larger than memory is read a window at
 * a time and not a page for each row. */
enum { RUN_ROWS = 1 << 10, WINDOW_ROWS = 1 << 22, ROUNDS = 6 };

sheaf_schedule sheaf_schedule_of(sheaf_train_options options, int64_t rows) {
    int64_t per_epoch = (rows + options.batch - 1) / options.batch;
    int64_t steps = per_epoch * MIN(options.epochs, INT64_MAX / MAX(rows, 1));
    return (sheaf_schedule){.options = options,
                            .rows = rows,
                            .steps_per_epoch = per_epoch,
                            .steps = options.steps ? MIN(steps, options.steps) : steps};
}

sheaf_schedule sheaf_schedule_after(sheaf_counts before, sheaf_train_options options,
                                    int64_t rows) {
    sheaf_schedule schedule = sheaf_schedule_of(options, rows);
    schedule.before = before;
    schedule.steps = before.steps + schedule.steps_per_epoch;
    return schedule;
}

sheaf_schedule sheaf_schedule_endless(sheaf_train_options options) {
    return (sheaf_schedule){
        .options = options, .steps_per_epoch = INT64_MAX, .steps = options.steps ?: INT64_MAX};
}

sheaf_span sheaf_schedule_batch(const sheaf_schedule *schedule, int64_t step) {
    if (step > schedule->steps) return (sheaf_span){1, 0, 0};
    step -= schedule->before.steps;
    int64_t first = (step - 1) % schedule->steps_per_epoch * schedule->options.batch;
    return (sheaf_span){(step - 1) / schedule->steps_per_epoch + 1, first,
                        MIN(schedule->options.batch, schedule->rows - first)};
}

sheaf_span sheaf_span_slice(sheaf_span span, int worker, int workers) {
    int64_t from = span.count * worker / workers;
    return (sheaf_span){span.epoch, span.first + from, span.count * (worker + 1) / workers - from};
}

int64_t sheaf_schedule_examples(const sheaf_schedule *schedule, int64_t steps) {
    steps -= schedule->before.steps;
    return schedule->before.examples + steps / schedule->steps_per_epoch * schedule->rows +
           steps % schedule->steps_per_epoch * schedule->options.batch;
}

enum { AT_ONCE = 64 }; /* places, whose rounds the processor overlaps */

/* A Feistel network permutes the smallest power of two that holds `count`. Applying it again until
 * the result is in range permutes the range. */
static void permute(int64_t *places, size_t n, int64_t count, uint64_t seed) {
    unsigned bits = MAX(g_bit_storage((gulong)count - 1), 2);
    unsigned low_bits = bits / 2;
    uint64_t x[AT_ONCE];
    size_t open[AT_ONCE];
    for (size_t i = 0; i < n; i++) x[open[i] = i] = (uint64_t)places[i];
    while (n) {
        for (uint64_t round = 0; round < ROUNDS; round++)
            for (size_t i = 0; i < n; i++) {
                uint64_t low = x[i] & (((uint64_t)1 << low_bits) - 1);
                uint64_t mask = sheaf_draw(seed, low * ROUNDS + round) >> (64 - (bits - low_bits));
                x[i] = low << (bits - low_bits) | ((x[i] >> low_bits) ^ mask);
            }
        size_t left = 0;
        for (size_t i = 0; i < n; i++) {
            places[open[i]] = (int64_t)x[i];
            open[left] = open[i];
            x[left] = x[i];
            left += x[i] >= (uint64_t)count;
        }
        n = left;
    }
}

/* Gives the rows at `n` places from `first` on, which lie in one window. */
static void shuffle(int64_t first, size_t n, int64_t all, uint64_t seed, int64_t *rows) {
    int64_t start = first / WINDOW_ROWS * WINDOW_ROWS;
    for (size_t i = 0; i < n; i++) rows[i] = first - start + (int64_t)i;
    permute(rows, n, MIN(WINDOW_ROWS, all - start), sheaf_draw(seed, (uint64_t)start));
    if (all <= WINDOW_ROWS) return;
    int64_t whole_runs = all / RUN_ROWS; /* a last, short run stays where it is */
    int64_t runs[AT_ONCE];
    for (size_t i = 0; i < n; i++) {
        rows[i] += start;
        runs[i] = MIN(rows[i] / RUN_ROWS, whole_runs - 1);
    }
    permute(runs, n, whole_runs, seed);
    for (size_t i = 0; i < n; i++)
        if (rows[i] / RUN_ROWS < whole_runs) rows[i] = runs[i] * RUN_ROWS + rows[i] % RUN_ROWS;
}

void sheaf_schedule_rows(const sheaf_schedule *schedule, sheaf_span span, int64_t *rows) {
    uint64_t seed = sheaf_draw(sheaf_mix(schedule->options.seed),
                               (uint64_t)(schedule->before.steps + span.epoch));
    for (int64_t done = 0, n = 0; done < span.count; done += n) {
        int64_t first = span.first + done;
        n = MIN(MIN(AT_ONCE, span.count - done), WINDOW_ROWS - first % WINDOW_ROWS);
        if (schedule->options.shuffle)
            shuffle(first, (size_t)n, schedule->rows, seed, rows + done);
        else
            for (int64_t i = 0; i < n; i++) rows[done + i] = first + i;
    }
}
