#include "launch/run/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR_US = 100000, LINE_US = 5000000, AVERAGED_STEPS = 50, WIDEST_BAR = 30 };

sheaf_progress sheaf_progress_of(sheaf_schedule schedule) {
    return (sheaf_progress){.schedule = schedule,
                            .terminal =
                                isatty(STDERR_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb")};
}

void sheaf_progress_start(sheaf_progress *progress) {
    progress->resumed = progress->window.step = progress->step;
    progress->started = progress->shown = progress->window.since = g_get_monotonic_time();
}

int64_t sheaf_progress_epoch(const sheaf_progress *progress) {
    return sheaf_schedule_batch(&progress->schedule, MAX(progress->step, 1)).epoch;
}

static double rate_since(const sheaf_progress *p, int64_t step, gint64 since) {
    return (double)(sheaf_schedule_examples(&p->schedule, p->step) -
                    sheaf_schedule_examples(&p->schedule, step)) *
           1e6 / (double)MAX(g_get_monotonic_time() - since, 1);
}

double sheaf_progress_rate(const sheaf_progress *progress) {
    return rate_since(progress, progress->resumed, progress->started);
}

double sheaf_progress_recent_rate(sheaf_progress *progress) {
    gint64 now = g_get_monotonic_time();
    if (now - progress->window.since >= G_USEC_PER_SEC) {
        progress->window.rate = rate_since(progress, progress->window.step, progress->window.since);
        progress->window.step = progress->step;
        progress->window.since = now;
    }
    return progress->window.rate > 0 ? progress->window.rate : sheaf_progress_rate(progress);
}

static void describe(const sheaf_progress *p, char *text, size_t size) {
    double done = (double)(p->step - p->resumed);
    double seconds =
        (double)(p->shown - p->started) / 1e6 * (double)(p->schedule.steps - p->step) / done;
    long left = (long)MIN(seconds + 0.5, 1e9);
    g_snprintf(text, size,
               "step %" PRId64 "/%" PRId64 "  loss %.4f  %.0f examples/s  %ld:%02ld:%02ld left",
               p->step, p->schedule.steps, p->loss, sheaf_progress_rate(p), left / 3600,
               left / 60 % 60, left % 60);
}

static void draw_bar(sheaf_progress *p, const char *text) {
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    int room = (window.ws_col ? window.ws_col : 80) - 1;
    int width = CLAMP(room - (int)strlen(text) - 8, 4, WIDEST_BAR);
    double done = (double)p->step / (double)p->schedule.steps;
    char bar[WIDEST_BAR + 1] = "";
    for (int i = 0; i < width; i++) bar[i] = i < (int)(done * width) ? '#' : '-';
    fprintf(stderr, "\r%3d%% [%s] %.*s\033[K", (int)(done * 100), bar, MAX(room - width - 8, 0),
            text);
    p->drawn = true;
}

void sheaf_progress_step(sheaf_progress *progress, double loss) {
    progress->step++;
    progress->loss +=
        (loss - progress->loss) / (double)MIN(progress->step - progress->resumed, AVERAGED_STEPS);
    gint64 now = g_get_monotonic_time();
    if (now - progress->shown < (progress->terminal ? BAR_US : LINE_US) &&
        progress->step < progress->schedule.steps)
        return;
    progress->shown = now;
    char text[160];
    describe(progress, text, sizeof text);
    if (progress->terminal)
        draw_bar(progress, text);
    else
        fprintf(stderr, "%s\n", text);
}

void sheaf_progress_hide(sheaf_progress *progress) {
    if (progress->drawn) fputs("\r\033[K", stderr);
    progress->drawn = false;
}

void sheaf_warn(const char *message) {
    fprintf(stderr, "sheaf: warning: %s\n", message);
}
