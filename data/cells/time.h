/* The moment that a cell names. */
#pragma once

#include "data/cells/number.h"

/* Reads ISO 8601, in UTC unless it has an offset, or a number since the start of 1970. That counts
 * seconds below 1e11, and from there on milliseconds, microseconds or nanoseconds, by its size. */
sheaf_number_kind sheaf_cell_time(sheaf_cell cell, int64_t *seconds);

enum { SHEAF_SECONDS_IN_A_DAY = 86400 };
/* Above any count of seconds, and below any count of milliseconds since 1973. */
#define SHEAF_LEAST_MILLISECONDS 1e11
