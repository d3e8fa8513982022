/* Which feature each row and column of a model's dense variables belongs to, so that weights can be
 * matched between two models with other features. It follows the features' numbers through the
 * graph, so it serves built-in and imported models alike. */
#pragma once

#include "data/schema.h"

/* Names one of an example's numbers by where it comes from: a feature's third float, or a layer's
 * fifth unit. It is the same in any model of this process. 0 is for one that could not be traced.
 */
typedef uint64_t sheaf_origin;

/* A variable as a matrix; a vector is one column. */
typedef struct {
    GArray *axes[2]; /* of sheaf_origin; NULL where the places have no meaning but their order */
    int input_axis;  /* the one that a layer's input runs along, or -1 */
} sheaf_variable_origins;

/* From the names of those variables that have any, to their sheaf_variable_origins. `graph` is a
 * forward model, and `meanings` has a quark for each of the schema's features. */
GHashTable *sheaf_origins_trace(const sheaf_graph *graph, const sheaf_schema *schema,
                                const GQuark *meanings);

/* For each of `now`, its place in `before`, or -1. Equal origins are paired in their order. NULL
 * if the two have different numbers of untraced ones. */
int64_t *sheaf_origins_match(const GArray *before, const GArray *now);
