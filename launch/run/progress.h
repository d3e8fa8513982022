/* How far and how fast a job trains, as the console, the charts and `sheaf status` show it. */
#pragma once

#include "base/clock.h"
#include "data/order.h"

/* Starts zeroed, but for its first two fields. */
typedef struct {
    sheaf_clock *clock;
    sheaf_schedule schedule;
    bool running;
    int64_t step, first_step; /* the latest step, and the one that training went on from */
    int64_t examples;         /* since then */
    double started;           /* the time when training went on */
    double loss;              /* a moving average */
    struct {
        double since;
        int64_t examples; /* as they stood at `since` */
        double rate;      /* over the window before, or 0 */
    } window;
} sheaf_progress;

/* Training starts, or starts again, after `step`. */
void sheaf_progress_start(sheaf_progress *progress, int64_t step);

/* Notes the next step's mean loss. */
void sheaf_progress_step(sheaf_progress *progress, int64_t examples, double loss);

/* Whether its number of steps is known. */
static inline bool sheaf_progress_has_end(const sheaf_progress *progress) {
    return progress->schedule.steps < INT64_MAX;
}

/* Seconds since training last started. */
double sheaf_progress_seconds(const sheaf_progress *progress);
double sheaf_progress_rate(const sheaf_progress *progress); /* examples a second */
/* The rate over the last whole second or more, since steps are reported in bursts. */
double sheaf_progress_recent_rate(const sheaf_progress *progress);

/* The epoch that a step belongs to, from 1. */
int64_t sheaf_progress_epoch(const sheaf_progress *progress, int64_t step);
