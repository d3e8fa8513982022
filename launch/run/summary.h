/* The end of a run: its last checkpoint, summary.json, the trace, and the closing lines. */
#pragma once

#include "launch/run/run.h"

/* Takes each process's outcome. */
bool sheaf_run_conclude(sheaf_run *run, const Sheaf__FinishRequest *outcomes, GError **error);
