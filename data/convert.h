/* From the user's files to segments, holding rows out on the way. */
#pragma once

#include <stdatomic.h>

#include "data/reader.h"

typedef struct {
    sheaf_row_set_writer *kept;
    sheaf_statistics *statistics; /* of the kept rows; may be NULL */
    /* One row, at a random place, out of each run of 1 / fraction goes to `held_out`. The choice
     * depends on the row's number alone, so that runs with different seeds can be compared. */
    double fraction;
    sheaf_row_set_writer *held_out;
    const atomic_bool *cancelled; /* has it fail as interrupted; may be NULL */
    int64_t rows;                 /* read so far */
} sheaf_conversion;

bool sheaf_convert(sheaf_reader *reader, char *const *paths, sheaf_conversion *conversion,
                   GError **error);
