/* How much a row counts. Without a column, each counts 1. */
#include <math.h>

#include "data/encoder.h"

static void encode(sheaf_encoder *e, const sheaf_feature *feature, sheaf_column column) {
    for (size_t row = 0; row < e->chunk->rows; row++) {
        float *out = sheaf_encoder_place(e, feature, row);
        *out = 1;
        if (!column.cells) continue;
        sheaf_cell cell = sheaf_column_cell(column, row);
        if (sheaf_encoder_float(e, feature, row, cell, out) && !(*out >= 0))
            sheaf_encoder_refuse(e, feature, row, cell,
                                 isnan(*out) ? "is not a number" : "is negative");
    }
}

const sheaf_feature_type sheaf_feature_weight = {
    .name = "weight",
    .holds = SHEAF_HOLDS_FLOATS,
    .is_target = true,
    .encode = encode,
};
