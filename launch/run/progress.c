#include "launch/run/progress.h"

enum { AVERAGED_STEPS = 50 };

void sheaf_progress_start(sheaf_progress *progress, int64_t step) {
    progress->running = true;
    progress->step = progress->first_step = step;
    progress->examples = progress->window.examples = 0;
    progress->started = progress->window.since = sheaf_clock_now(progress->clock);
}

static double rate_since(const sheaf_progress *p, int64_t examples, double since) {
    return (double)(p->examples - examples) / MAX(sheaf_clock_now(p->clock) - since, 1e-6);
}

void sheaf_progress_step(sheaf_progress *progress, int64_t examples, double loss) {
    progress->step++;
    progress->examples += examples;
    progress->loss += (loss - progress->loss) /
                      (double)MIN(progress->step - progress->first_step, AVERAGED_STEPS);
    double now = sheaf_clock_now(progress->clock);
    if (now - progress->window.since < 1) return;
    progress->window.rate = rate_since(progress, progress->window.examples, progress->window.since);
    progress->window.examples = progress->examples;
    progress->window.since = now;
}

double sheaf_progress_seconds(const sheaf_progress *progress) {
    return progress->running ? sheaf_clock_now(progress->clock) - progress->started : 0;
}

double sheaf_progress_rate(const sheaf_progress *progress) {
    return rate_since(progress, 0, progress->started);
}

double sheaf_progress_recent_rate(const sheaf_progress *progress) {
    return progress->window.rate > 0 ? progress->window.rate : sheaf_progress_rate(progress);
}

int64_t sheaf_progress_epoch(const sheaf_progress *progress, int64_t step) {
    return (MAX(step, 1) - 1) / progress->schedule.steps_per_epoch + 1;
}
