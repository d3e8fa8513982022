/* Joins what the workers and servers report in pieces into the journal's steps, evaluations and
 * checkpoints. Any piece may come twice. */
#pragma once

#include "launch/run/journal.h"

typedef struct sheaf_ledger sheaf_ledger;

sheaf_ledger *sheaf_ledger_new(sheaf_journal *journal);
void sheaf_ledger_free(sheaf_ledger *ledger);

bool sheaf_ledger_progress(sheaf_ledger *ledger, const Sheaf__ProgressRequest *progress,
                           GError **error);
bool sheaf_ledger_shard(sheaf_ledger *ledger, int holder, const Sheaf__SavedRequest *shard,
                        GError **error);

/* Drops the pieces that a new generation will report again. One that replays keeps its shards. */
void sheaf_ledger_restart(sheaf_ledger *ledger, bool replay);
