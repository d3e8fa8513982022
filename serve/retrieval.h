/* How well a two_tower model retrieves: where each row's own item stands when all candidates are
 * ranked by their cosines with its query. */
#pragma once

#include "serve/scorer.h"

/* Both scorers are of one checkpoint, and their schemas lay rows out alike. */
typedef struct {
    sheaf_scorer *query, *item; /* each gives its tower's vectors */
    const sheaf_candidates *candidates;
    sheaf_ints tops; /* each K */
} sheaf_retrieval;

/* Adds recall@K and ndcg@K to `metrics`. A row whose item is no candidate counts as a miss. */
bool sheaf_retrieval_assess(const sheaf_retrieval *retrieval, const sheaf_row_set *rows,
                            json_t *metrics, GError **error);
