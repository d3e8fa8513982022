/* Bounds on a value that hold for any inputs and weights, by interval arithmetic. */
#pragma once

#include "graph/ir/graph.h"

typedef struct {
    double least, most;
} sheaf_bounds;

/* Infinite wherever it cannot tell. The nodes must be in dependency order. */
sheaf_bounds sheaf_graph_bounds(const sheaf_graph *graph, sheaf_value value);

/* Whether they lie between 0 and 1. Float weights that are meant to add up to 1 may pass it. */
static inline bool sheaf_bounds_are_unit(sheaf_bounds bounds) {
    return bounds.least >= -1e-6 && bounds.most <= 1 + 1e-6;
}
