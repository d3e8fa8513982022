/* Whether a checkpoint is whole or a delta, and from which earlier step a delta takes its changes.
 *
 * No files are ever merged. A table knows when each of its keys last changed, so a delta that
 * reaches further back takes the place of the deltas that it spans, and a whole checkpoint that of
 * all. */
#pragma once

#include "ps/manifest.h"

enum { SHEAF_MOST_DELTAS = 16 }; /* in one checkpoint */

/* How many of the layers of `last` the next checkpoint rests on; 0 if it is to be whole. The rows
 * that have changed since `last` would take about `delta_bytes`. */
guint sheaf_compaction_layers_kept(const sheaf_manifest *last, uint64_t delta_bytes);
