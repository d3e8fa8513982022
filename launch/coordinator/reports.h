/* Joins what the workers and servers report in pieces into the journal's steps, evaluations and
 * checkpoints. Any piece may come twice. */
#pragma once

#include "launch/run/journal.h"

typedef struct sheaf_reports sheaf_reports;

sheaf_reports *sheaf_reports_new(sheaf_journal *journal);
void sheaf_reports_free(sheaf_reports *reports);

bool sheaf_reports_progress(sheaf_reports *reports, const Sheaf__ProgressRequest *progress,
                            GError **error);
bool sheaf_reports_shard(sheaf_reports *reports, int holder, const Sheaf__SavedRequest *shard,
                         GError **error);

/* Drops the pieces that a new generation will report again. One that replays keeps its shards. */
void sheaf_reports_restart(sheaf_reports *reports, bool replay);
