/* How many of each feature's ids a model has no row for, and whether that is unusual.
 *
 * What is usual comes from a sample of the ids in training's validation rows, which each manifest
 * keeps. Looking those up in the model itself allows for admission, eviction and a run that was cut
 * short, and needs nothing from the servers while they train. */
#pragma once

#include "serve/scorer.h"

/* Adds the sample of these validation rows to the details of a manifest. */
void sheaf_unseen_keep_sample(const sheaf_row_set *valid, json_t *details);

typedef struct {
    int64_t ids, unseen; /* occurrences */
} sheaf_unseen_count;

/* Gives a count for each feature that has a table, by its id_column, to be freed with g_free. It
 * looks at all the rows, or at `most_rows` that are spread evenly over them. */
sheaf_unseen_count *sheaf_unseen_count_rows(const sheaf_scorer *scorer, const sheaf_row_set *rows,
                                            int64_t most_rows);

/* {feature: the share of its ids that are unseen}, which is null for a feature without any id. */
json_t *sheaf_unseen_json(const sheaf_schema *schema, const sheaf_unseen_count *counts);

/* Warns of each feature whose ids are nearly all unseen, where those of the sample are not. */
void sheaf_unseen_warn(const sheaf_scorer *scorer, const sheaf_unseen_count *counts,
                       void (*warn)(const char *message));
