/* The items that a retrieval model chooses among: each one that its training rows have, with its
 * share of those rows and with the item tower's features as its last row had them.
 * docs/runs.md describes the file that a run keeps them in. */
#pragma once

#include "data/segments.h"

enum { SHEAF_CANDIDATES_FORMAT = 1 };

typedef struct {
    size_t count;
    const uint64_t *keys; /* ascending */
    const uint64_t *rows; /* how many training rows have each */
    uint64_t all_rows;
    GVariant *stored;
    char *path;
} sheaf_candidates;

bool sheaf_candidates_save(const sheaf_row_set *train, const char *path, GError **error);

sheaf_candidates *sheaf_candidates_open(sheaf_storage *storage, const char *path, GError **error);
void sheaf_candidates_free(sheaf_candidates *candidates);

/* The place of the item with that key, or -1. */
int64_t sheaf_candidates_find(const sheaf_candidates *candidates, uint64_t key);
/* The logarithm of its share of the training rows. An unknown item counts as having one row. */
float sheaf_candidates_log_share(const sheaf_candidates *candidates, uint64_t key);

/* A row for each item, in the order of their keys. Features outside the item tower are empty. */
sheaf_row_set *sheaf_candidates_rows(const sheaf_candidates *candidates, const sheaf_schema *schema,
                                     GError **error);
