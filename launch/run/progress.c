#include "launch/run/progress.h"

enum { AVERAGED_STEPS = 50 };

void sheaf_progress_start(sheaf_progress *progress, int64_t step) {
    progress->running = true;
    progress->step = progress->first_step = progress->window.step = step;
    progress->started = progress->window.since = sheaf_clock_now(progress->clock);
}

static double rate_since(const sheaf_progress *p, int64_t step, double since) {
    return (double)(sheaf_schedule_examples(&p->schedule, p->step) -
                    sheaf_schedule_examples(&p->schedule, step)) /
           MAX(sheaf_clock_now(p->clock) - since, 1e-6);
}

void sheaf_progress_step(sheaf_progress *progress, double loss) {
    progress->step++;
    progress->loss += (loss - progress->loss) /
                      (double)MIN(progress->step - progress->first_step, AVERAGED_STEPS);
    double now = sheaf_clock_now(progress->clock);
    if (now - progress->window.since < 1) return;
    progress->window.rate = rate_since(progress, progress->window.step, progress->window.since);
    progress->window.step = progress->step;
    progress->window.since = now;
}

double sheaf_progress_seconds(const sheaf_progress *progress) {
    return progress->running ? sheaf_clock_now(progress->clock) - progress->started : 0;
}

double sheaf_progress_rate(const sheaf_progress *progress) {
    return rate_since(progress, progress->first_step, progress->started);
}

double sheaf_progress_recent_rate(const sheaf_progress *progress) {
    return progress->window.rate > 0 ? progress->window.rate : sheaf_progress_rate(progress);
}

int64_t sheaf_progress_epoch(const sheaf_progress *progress, int64_t step) {
    return (MAX(step, 1) - 1) / progress->schedule.steps_per_epoch + 1;
}
