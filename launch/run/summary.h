/* How a job's results are put: its metrics, and summary.json. */
#pragma once

#include "launch/run/journal.h"

/* rows, loss, and auc or rmse. A metric that is undefined is null, and `note` says why. */
json_t *sheaf_metrics_json(sheaf_metrics *metrics);
/* Ends the line with them. */
void sheaf_metrics_print(FILE *stream, json_t *valid);

/* Takes each process's outcome. */
json_t *sheaf_summary_new(const sheaf_journal *journal, const Sheaf__FinishRequest *outcomes);
void sheaf_summary_print(const sheaf_journal *journal, json_t *summary);
