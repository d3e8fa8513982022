/* The end of a run: its last checkpoint, summary.json, the trace, and the closing lines. */
#pragma once

#include "launch/run/journal.h"

/* Takes each process's outcome. */
bool sheaf_run_conclude(sheaf_journal *journal, const Sheaf__FinishRequest *outcomes,
                        GError **error);
