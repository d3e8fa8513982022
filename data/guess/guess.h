/* What each column of a sample is, as far as its name and its cells tell. */
#pragma once

#include "data/guess/sample.h"

enum { SHEAF_FEWEST_ROWS = 20 }; /* to judge a share by */

typedef struct {
    bool binary;
    char *positive; /* NULL if the reader knows the labels as they are */
    double mean, deviation;
    double *values; /* by row; a missing one is the mean */
} sheaf_label_guess;

bool sheaf_guess_label(const sheaf_sample *sample, sheaf_label_guess *guess, GError **error);
void sheaf_label_guess_clear(sheaf_label_guess *guess);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sheaf_label_guess, sheaf_label_guess_clear)

typedef enum { SHEAF_LEFT_OUT, SHEAF_NUMERIC, SHEAF_CATEGORICAL, SHEAF_LIST } sheaf_column_kind;

typedef struct {
    sheaf_column_kind kind;
    const char *reason;    /* for leaving it out */
    bool warns;            /* of that, since the column is likely wanted */
    const char *separator; /* of a list */
    bool long_tailed;      /* numbers, of which some are far above the rest */

} sheaf_column_guess;

sheaf_column_guess sheaf_guess_column(const sheaf_sample *sample, size_t column,
                                      const sheaf_label_guess *label);
