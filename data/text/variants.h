/* Reads a record that does not fit its file as other ordinary tools would have written it. */
#pragma once

#include "data/text/record.h"

/* The most text that a variant looks at, so that this much must be in view. */
enum { SHEAF_LONGEST_VARIANT = 512 << 10 };

/* Replaces `record` and `cells` if a variant of the dialect gives the record exactly `width` cells.
 * Otherwise it gives false, and `cells` are spoilt. */
bool sheaf_record_try_variants(const sheaf_dialect *dialect, const char *at, const char *end,
                               sheaf_cell *cells, size_t width, sheaf_record *record);
