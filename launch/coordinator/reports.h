/* Joins what the workers report in pieces into the run's whole steps and evaluations. Any piece may
 * come twice. */
#pragma once

#include "launch/run/run.h"

typedef struct sheaf_reports sheaf_reports;

sheaf_reports *sheaf_reports_new(sheaf_run *run);
void sheaf_reports_free(sheaf_reports *reports);

bool sheaf_reports_add(sheaf_reports *reports, int process, const Sheaf__ProgressRequest *progress,
                       GError **error);

/* Drops the pieces that a new generation will report again. */
void sheaf_reports_restart(sheaf_reports *reports);
