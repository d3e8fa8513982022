/* First values of variables. Each depends on the seed, the variable's name and the element's key
 * or position alone, so it is the same on any server. */
#pragma once

#include "graph/exec/store.h"

enum { SHEAF_QUANTILE_BITS = 12 };

/* Normal draws by table lookup: five from one hash, with no rounding that varies by CPU. */
typedef struct {
    uint64_t stream;
    float quantiles[1 << SHEAF_QUANTILE_BITS];
} sheaf_row_source;

void sheaf_row_source_init(sheaf_row_source *source, const sheaf_variable_spec *spec);

/* Each writes `spec->width` weights. */
void sheaf_initial_row(const sheaf_row_source *source, const sheaf_variable_spec *spec,
                       uint64_t key, float *weights);
void sheaf_initial_dense(const sheaf_variable_spec *spec, float *weights);

/* Sets the optimizer state of a row that is all zeros there. */
void sheaf_initial_state(const sheaf_variable_spec *spec, float *row);
