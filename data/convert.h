/* From text files to blocks, holding rows out on the way. */
#pragma once

#include "data/reader.h"
#include "data/segments.h"
#include "data/statistics.h"

typedef struct {
    sheaf_blocks_writer *kept;
    sheaf_census *census; /* of the kept rows; may be NULL */
    /* One row, at a random place, out of each run of 1 / fraction goes to `held_out`. The choice
     * depends on the row's number alone, so that runs with different seeds can be compared. */
    double fraction;
    sheaf_blocks_writer *held_out;
    int64_t rows; /* read so far */
} sheaf_conversion;

bool sheaf_convert(sheaf_reader *reader, char *const *paths, sheaf_conversion *conversion,
                   GError **error);
