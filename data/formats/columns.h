/* Finds the columns that a job wants among those that a file has. */
#pragma once

#include "base/error.h"

enum { SHEAF_NO_COLUMN = -1, SHEAF_TWO_COLUMNS = -2 };

/* Finds each wanted name as it is spelled, or else in another letter case. Fills `found` with its
 * place in `names`, or one of the two constants, and gives how many are there. */
size_t sheaf_columns_match(char *const *wanted, char *const *names, int *found);

/* Refuses a wanted column that was not found once. `holder` is what has the names, such as "the
 * header". The error gives the cause alone. */
bool sheaf_columns_check(char *const *wanted, char *const *names, const int *found,
                         const char *holder, GError **error);
