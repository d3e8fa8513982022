/* A sampled column with its cells parsed and counted, which is what every guess starts from. */
#pragma once

#include "data/guess/sample.h"

enum { SHEAF_FEWEST_ROWS = 20 }; /* to judge a share by */

/* One of the different texts in a column. */
typedef struct {
    const char *text;
    double number; /* NaN unless the text is one */
    size_t rows;
    bool missing;
    bool refused; /* set by a guess under which training would refuse it */
} sheaf_profile_value;

/* One of the different numbers in a column. */
typedef struct {
    double number, rows;
} sheaf_level;

typedef struct {
    const sheaf_sample_column *column;
    const char *name; /* empty if it was made up */
    size_t rows;
    double share;         /* of all the data's rows, as an estimate */
    const guint32 *codes; /* each row's place in `values` */
    sheaf_profile_value *values;
    size_t distinct;     /* the length of `values` */
    sheaf_level *levels; /* in ascending order */
    size_t level_count;
    /* Counts of rows. Those that are filled have a number or a word. */
    size_t filled, words, fractions, zero_padded;
} sheaf_profile;

/* Numbers are read with `decimal` as their decimal mark. */
sheaf_profile sheaf_profile_of(const sheaf_sample *sample, size_t column, char decimal);
void sheaf_profile_clear(sheaf_profile *profile);

static inline const sheaf_profile_value *sheaf_profile_row(const sheaf_profile *profile,
                                                           size_t row) {
    return &profile->values[profile->codes[row]];
}

/* The place in `levels` of one of the column's numbers. */
size_t sheaf_profile_level(const sheaf_profile *profile, double number);

/* The least number that this share of the column's numbers do not pass. There must be one. */
double sheaf_profile_quantile(const sheaf_profile *profile, double share);

/* For each row, how many rows have a smaller number, with half of its equals: a whole number below
 * `rows`. A row without a number counts as smaller than the rest. */
double *sheaf_profile_ranks(const sheaf_profile *profile);

/* The share of the filled rows whose text matches a regular expression. */
double sheaf_profile_share(const sheaf_profile *profile, const char *pattern);

/* Whether hardly any filled cell is like another. */
bool sheaf_profile_is_unique(const sheaf_profile *profile);

/* The first text that is neither a number nor missing, quoted for a message. There must be one. */
char *sheaf_profile_first_word(const sheaf_profile *profile);
