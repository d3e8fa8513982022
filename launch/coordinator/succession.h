/* What a coordinator leaves for the one that is started in its place. Each keeps it up to date, in
 * memory that outlasts it. */
#pragma once

#include "launch/run/run.h"

/* Starts zeroed. */
typedef struct {
    int lost_coordinators;
    int64_t restarts; /* for any loss, theirs too */
    bool has_run;     /* some coordinator has opened the run, and set the next three */
    int64_t earlier_recoveries, steps_repeated;
    int64_t step;            /* the last that was recorded */
    sheaf_size size, wanted; /* zeroed until the job is resized */
    int port, metrics_port;  /* that were taken, or 0 */
    bool is_stopping;
    int signal; /* that asked for the stop, or 0 */
} sheaf_succession;

/* Warns of a loss, or fails if it is one too many. */
bool sheaf_succession_count_restart(sheaf_succession *succession, const sheaf_job *job,
                                    const char *cause, sheaf_console *console, GError **error);

/* Has a run that was just opened go on counting from the last coordinator's. */
void sheaf_succession_take_over(sheaf_succession *succession, sheaf_run *run);
