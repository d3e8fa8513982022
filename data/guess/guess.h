/* What a sample's label and columns are, as far as their names, types and cells tell. */
#pragma once

#include "data/guess/column.h"

typedef struct {
    const sheaf_sample *sample;
    sheaf_label_guess label;
    sheaf_column_guess *columns;         /* one for each of the sample's; the label's is left out */
    size_t roles[SHEAF_ROLE_WEIGHT + 1]; /* how many columns have each */
    size_t many_ids;        /* categories and lists that have more than a few different cells */
    char decimal;           /* the mark that a job has to name, or 0 if every number is plain */
    bool decimal_unsure;    /* every number could have had the other */
    GPtrArray *missing;     /* texts among amounts and times that have to count as missing */
    size_t bad_rows;        /* of the sample, which training will still refuse */
    const char *ordered_by; /* a column of times that ascend, or NULL */
} sheaf_guess;

sheaf_guess *sheaf_guess_new(const sheaf_sample *sample, GError **error);
void sheaf_guess_free(sheaf_guess *guess);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_guess, sheaf_guess_free)
