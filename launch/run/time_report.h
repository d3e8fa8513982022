/* Where a job's time went, and what to change. */
#pragma once

#include "launch/run/journal.h"

/* The summary's `time`. */
json_t *sheaf_time_report_json(const sheaf_journal *journal, const Sheaf__FinishRequest *outcomes);

void sheaf_time_report_print(json_t *time);
