/* What a running job says to its user. Progress is a bar on a terminal, and plain lines anywhere
 * else. Nothing here decides anything. */
#pragma once

#include "launch/job/job.h"
#include "launch/run/platform.h"
#include "launch/run/progress.h"
#include "launch/run/state.h"

typedef struct {
    FILE *out, *err;
    bool terminal;
    bool drawn;   /* the bar is on the screen */
    double shown; /* when progress was last shown */
} sheaf_console;

sheaf_console sheaf_console_of(const sheaf_platform *platform);

/* Takes the bar off the screen. */
void sheaf_console_hide(sheaf_console *console);

/* Each writes one line to standard error. */
void sheaf_console_say(sheaf_console *console, const char *format, ...) G_GNUC_PRINTF(2, 3);
void sheaf_console_warn(sheaf_console *console, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* What is about to be trained, and how. */
void sheaf_console_announce(sheaf_console *console, const sheaf_job *job,
                            const sheaf_schedule *schedule);

/* Shows the latest step, unless one was shown a moment ago. */
void sheaf_console_step(sheaf_console *console, const sheaf_progress *progress);

void sheaf_console_evaluation(sheaf_console *console, const sheaf_progress *progress,
                              sheaf_evaluation evaluation);

/* The closing lines, from summary.json. `outcome` is like "Trained" or "Stopped after". */
void sheaf_console_summary(sheaf_console *console, const sheaf_progress *progress,
                           const char *outcome, const char *folder, json_t *summary);

/* A warning from a command that has no console. */
void sheaf_warn(const char *message);
