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

/* Whether some feature has yet to be measured, beyond what `json` has. That may be NULL. */
bool sheaf_scales_are_lacking(const sheaf_schema *schema, const json_t *json);
/* The same for quantiles, without which the rows cannot be encoded. */
bool sheaf_scales_lack_edges(const sheaf_schema *schema, const json_t *json);

/* Adds the "edges" that `json` lacks. `rows` were encoded without scales, so they hold each such
 * feature's number as an f32 in place of its key. */
void sheaf_scales_measure_edges(const sheaf_row_set *rows, json_t *json);
/* Adds the "means" and "deviations" that `json` lacks, if any number is standardized. */
void sheaf_scales_measure_numbers(const sheaf_statistics *statistics, json_t *json);
/* Adds to `json` whichever of those three `earlier` has. */
void sheaf_scales_copy(const json_t *earlier, json_t *json);

/* Adds to `json` for one of the schema's features what `earlier` has for its `forebear`. */
void sheaf_scales_inherit(const json_t *earlier, const sheaf_feature *forebear,
                          const sheaf_schema *schema, const sheaf_feature *feature, json_t *json);

/* Takes those that `json` has. Refuses ones that were measured for other features. */
sheaf_scales *sheaf_scales_new(const sheaf_schema *schema, const json_t *json, GError **error);
void sheaf_scales_free(sheaf_scales *scales);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_scales, sheaf_scales_free)

/* A feature's edges, as given or measured; NULL if they are yet to be. `scales` may be NULL. */
const GArray *sheaf_scales_edges(const sheaf_scales *scales, const sheaf_feature *feature);
