/* Finds the columns that a job wants among those that a file has. */
#pragma once

#include "data/formats/format.h"

enum { SHEAF_NO_COLUMN = -1, SHEAF_TWO_COLUMNS = -2 };

/* Finds each wanted name as it is spelled, or else in another letter case. Fills `found` with its
 * place in `names`, or one of the two constants, and gives how many are there. */
size_t sheaf_columns_match(char *const *wanted, char *const *names, int *found);

/* Whether the request's column i may be absent from the file. */
static inline bool sheaf_column_has_default(const sheaf_read_request *request, size_t i) {
    return request->defaults && request->defaults[i].cells;
}

/* Refuses a column that was found twice, or not at all and has no default. `holder` is what has the
 * names, such as "the header". The error gives the cause alone. */
bool sheaf_columns_check(const sheaf_read_request *request, char *const *names, const int *found,
                         const char *holder, GError **error);

/* Both of those, for a file that declares its columns. */
bool sheaf_columns_find(const sheaf_read_request *request, const sheaf_description *description,
                        int *found, GError **error);

/* A description with no columns yet, and an unknown number of rows. */
sheaf_description sheaf_description_empty(void);

/* Ends a message about a typed value that no cell can hold. */
#define SHEAF_USABLE_TYPES                                                                         \
    "a column holds text, numbers or times, or lists of those or of ids with weights, and a "      \
    "nested field is named as \"outer.inner\""
