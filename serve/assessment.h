/* All that `eval` reports of a model on labelled rows. */
#pragma once

#include "serve/scorer.h"

/* The tensor of the category that groups rows, in a schema that has one. */
#define SHEAF_GROUP_TENSOR "group"

/* Gives the metrics, `gauc` if the rows are grouped, and `unseen`. */
json_t *sheaf_assess(sheaf_scorer *scorer, const sheaf_row_set *rows,
                     void (*warn)(const char *message), GError **error);
