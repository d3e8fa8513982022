/* trace.json: every process's timeline, in the Trace Event format that Perfetto opens. */
#pragma once

#include "base/storage.h"
#include "graph/exec/timeline.h"
#include "graph/ir/layout.h"

/* Leaves one process's part in the run's folder. */
bool sheaf_trace_save(sheaf_storage *storage, const char *folder, sheaf_layout layout, int process,
                      const sheaf_timeline *timeline, GError **error);

/* Joins the parts of all, and removes them. */
bool sheaf_trace_join(sheaf_storage *storage, const char *folder, sheaf_layout layout,
                      GError **error);
