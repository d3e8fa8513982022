/* What features take from the training rows: the means and deviations that standardize numbers, and
 * the edges of quantile buckets. A run keeps them in its checkpoints, and never measures again. */
#pragma once

#include <jansson.h>

#include "data/candidates.h"
#include "data/statistics.h"

typedef struct {
    /* For each of the model's floats, with 0 and 1 for those left alone; NULL if all are. */
    double *means, *deviations;
    GPtrArray *edges;             /* by feature: NULL, or for quantile buckets a GArray of double */
    sheaf_candidates *candidates; /* NULL until they are given, for a two_tower model's loss */
} sheaf_scales;

/* Whether any feature takes something from the training rows. */
bool sheaf_scales_are_needed(const sheaf_schema *schema);
/* Whether the rows cannot be encoded until quantiles are known. */
bool sheaf_scales_need_edges(const sheaf_schema *schema);

/* Adds "edges" to `json`. `rows` were encoded without scales, so they hold each such feature's
 * number as an f32 in place of its key. */
void sheaf_scales_measure_edges(const sheaf_row_set *rows, json_t *json);
/* Adds "means" and "deviations" to `json`, if any number is standardized. */
void sheaf_scales_measure_numbers(const sheaf_statistics *statistics, json_t *json);
/* Adds to `json` whichever of those three `earlier` has. */
void sheaf_scales_copy(const json_t *earlier, json_t *json);

/* Takes those that `json` has. Refuses ones that were measured for other features. */
sheaf_scales *sheaf_scales_new(const sheaf_schema *schema, const json_t *json, GError **error);
void sheaf_scales_free(sheaf_scales *scales);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_scales, sheaf_scales_free)

/* A feature's edges, as given or measured; NULL if they are yet to be. `scales` may be NULL. */
const GArray *sheaf_scales_edges(const sheaf_scales *scales, const sheaf_feature *feature);
