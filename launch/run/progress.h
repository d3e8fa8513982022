/* Progress on standard error: a bar on a terminal, and plain lines anywhere else. */
#pragma once

#include "graph/base/error.h"
#include "worker/schedule.h"

typedef struct {
    sheaf_schedule schedule;
    bool terminal, drawn;
    int64_t step, resumed; /* the latest, and the last before this start */
    double loss;           /* a moving average */
    gint64 started, shown; /* microseconds */
    struct {
        gint64 since;
        int64_t step; /* that was the latest then */
        double rate;  /* over the window before, or 0 */
    } window;
} sheaf_progress;

sheaf_progress sheaf_progress_of(sheaf_schedule schedule);

/* Starts the clock, at the present step. */
void sheaf_progress_start(sheaf_progress *progress);

/* Notes a step, and shows it unless the last was shown a moment ago. */
void sheaf_progress_step(sheaf_progress *progress, double loss);

/* Takes the bar off the screen, so that a line can be written. */
void sheaf_progress_hide(sheaf_progress *progress);

int64_t sheaf_progress_epoch(const sheaf_progress *progress);
double sheaf_progress_rate(const sheaf_progress *progress); /* examples a second */
/* The same over the last whole second or more, since steps are reported in bursts. */
double sheaf_progress_recent_rate(sheaf_progress *progress);

void sheaf_warn(const char *message);
