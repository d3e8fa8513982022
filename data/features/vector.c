/* A fixed number of floats, which join the model's numbers. Missing ones are 0. */
#include <inttypes.h>
#include <math.h>

#include "data/cells/list.h"
#include "data/encoder.h"
#include "data/export/exporter.h"

static char *check(const sheaf_feature *feature, const sheaf_schema *schema G_GNUC_UNUSED,
                   const char **key) {
    *key = "length";
    if (!feature->length) return g_strdup("is missing");
    return feature->length > SHEAF_LONGEST_VECTOR
               ? g_strdup_printf("passes the limit of %d floats", SHEAF_LONGEST_VECTOR)
               : NULL;
}

static void encode_row(sheaf_encoder *e, const sheaf_feature *feature, size_t row,
                       sheaf_cell cell) {
    if (sheaf_cell_number(cell, &(double){0}, &(char){0}) == SHEAF_MISSING) return;
    sheaf_cell_elements(cell, feature->separator, e->cells);
    if (e->cells->len && e->cells->len != feature->length) {
        g_autofree char *problem =
            g_strdup_printf("has %u number%s, but the feature's length is %" PRId64, e->cells->len,
                            e->cells->len == 1 ? "" : "s", feature->length);
        sheaf_encoder_refuse(e, feature, row, cell, problem);
        return;
    }
    float *out = sheaf_encoder_place(e, feature, row);
    for (guint i = 0; i < e->cells->len; i++) {
        if (!sheaf_encoder_float(e, feature, row, g_array_index(e->cells, sheaf_cell, i), &out[i]))
            return;
        if (isnan(out[i])) out[i] = 0;
    }
}

static void encode(sheaf_encoder *e, const sheaf_feature *feature, sheaf_column column) {
    for (size_t row = 0; row < e->chunk->rows; row++)
        encode_row(e, feature, row, sheaf_column_cell(column, row));
}

static sheaf_fed_as fed_as(const sheaf_feature *feature G_GNUC_UNUSED) {
    return SHEAF_FED_FLOAT;
}

static sheaf_served serve(sheaf_exporter *exporter, const sheaf_feature *feature) {
    return (sheaf_served){.values = sheaf_write_nan_as_zero(
                              exporter->writer, sheaf_exporter_column(exporter, feature))};
}

const sheaf_feature_type sheaf_feature_vector = {
    .name = "vector",
    .keys = SHEAF_KEYS("column", "length", "separator"),
    .holds = SHEAF_HOLDS_FLOATS,
    .check = check,
    .encode = encode,
    .fed_as = fed_as,
    .serve = serve,
};
