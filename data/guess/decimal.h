/* Whether a sample's numbers have a point or a comma as their decimal mark. */
#pragma once

#include "data/guess/sample.h"

/* `unsure` is set if numbers have commas, and all of them would read either way, as 1,234 does. */
char sheaf_guess_decimal(const sheaf_sample *sample, bool *unsure);

/* Whether cells like 3,17 are lists. Decimals either all have one length or never end in 0. */
bool sheaf_commas_part_items(const sheaf_sample_column *column);
