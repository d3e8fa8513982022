/* Explains rows that all have one cell more than their header has names, or one fewer. */
#pragma once

#include "data/text/record.h"

typedef enum {
    SHEAF_NO_OVERHANG, /* or none that is safe to allow for */
    SHEAF_ROW_NAMES,   /* R starts each row with its name, and gives that column none */
    SHEAF_ROWS_END_WITH_DELIMITER,
    SHEAF_HEADER_ENDS_WITH_DELIMITER,
} sheaf_overhang;

/* Judges by the top rows, which start at `at`. */
sheaf_overhang sheaf_overhang_of(const sheaf_dialect *dialect, char *const *names, const char *at,
                                 const char *end);
