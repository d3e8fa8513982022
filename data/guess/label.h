/* Which loss a label asks for, and which of its values is the positive one. */
#pragma once

#include "data/guess/profile.h"

typedef struct {
    bool binary;
    const char *positive;   /* NULL if the reader knows the labels as they are */
    bool positive_is_rarer; /* and that is the only reason to take it */
    char *warning;          /* may be NULL */
    double mean, deviation;
    double *values; /* by row; NaN where training would refuse the label */
    double *ranks;  /* by row, as a profile has them; just 0 and 1 for two classes; NaN as above */
} sheaf_label_guess;

/* Marks the values that training would refuse. */
bool sheaf_guess_label(sheaf_profile *profile, sheaf_label_guess *guess, GError **error);
void sheaf_label_guess_clear(sheaf_label_guess *guess);
