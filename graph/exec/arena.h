/* Plans the memory of a part's known regions, so that values whose lives do not overlap share it.
 */
#pragma once

#include "graph/ir/graph.h"

typedef struct {
    size_t offset, bytes; /* no bytes for a value that the arena does not hold */
} sheaf_extent;

typedef struct {
    size_t bytes, device_bytes; /* in the host's memory, and in the device's */
    size_t bytes_without_reuse;
    int *first;            /* by node: where its outputs start in `extents` */
    sheaf_extent *extents; /* each aligned to 64 bytes */
} sheaf_arena;

/* Plans for slices of up to `batch` rows. A node may run only after those that
 * used its memory before, so this adds the edges that say so. */
sheaf_arena *sheaf_arena_plan(sheaf_graph *part, int64_t batch);
void sheaf_arena_free(sheaf_arena *arena);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_arena, sheaf_arena_free)
