/* A whole number that an imported model takes as it is. */
#include "data/encoder.h"
#include "data/export/exporter.h"

static void encode(sheaf_encoder *e, const sheaf_feature *feature, sheaf_column column) {
    for (size_t row = 0; row < e->chunk->rows; row++) {
        sheaf_cell cell = sheaf_column_cell(column, row);
        int64_t *out = sheaf_encoder_place(e, feature, row);
        if (!sheaf_cell_integer(cell, out) ||
            !sheaf_rules_know_integer(e->options.schema->rules, cell))
            sheaf_encoder_refuse(e, feature, row, cell,
                                 sheaf_cell_is_whole(cell)
                                     ? "does not fit in int64, the widest input that a model takes"
                                     : "is not a whole number, which the model's input takes");
        else if (feature->fits_int32 && *out != (int32_t)*out)
            sheaf_encoder_refuse(e, feature, row, cell, "does not fit the model's int32 input");
    }
}

static sheaf_fed_as fed_as(const sheaf_feature *feature G_GNUC_UNUSED) {
    return SHEAF_FED_INT64;
}

static sheaf_served serve(sheaf_exporter *exporter, const sheaf_feature *feature) {
    return (sheaf_served){
        .values = sheaf_write_axis(exporter->writer, sheaf_exporter_column(exporter, feature), 1)};
}

const sheaf_feature_type sheaf_feature_integer = {
    .name = "integer",
    .holds = SHEAF_HOLDS_ID,
    .encode = encode,
    .fed_as = fed_as,
    .serve = serve,
};
