/* What the model is to predict. */
#include <math.h>

#include "data/encoder.h"

#define NOT_BINARY(where)                                                                          \
    "is not 0 or 1; list the values that mean 1 in " where ", or use \"loss: mse\""

static bool is_positive(const sheaf_encoder *e, const sheaf_feature *feature, sheaf_cell cell) {
    for (GStrv word = feature->positive; *word; word++)
        if (sheaf_cell_says_under(cell, *word, e->options.schema->rules)) return true;
    return false;
}

static bool is_empty(sheaf_cell cell) {
    return cell.kind == SHEAF_CELL_TEXT ? !cell.length
                                        : cell.kind == SHEAF_CELL_REAL && isnan(cell.real);
}

/* A word such as NA is missing only among numbers, since it may be the name of a class. */
static bool is_missing(const sheaf_encoder *e, const sheaf_feature *feature, sheaf_cell cell) {
    return is_empty(cell) || sheaf_encoder_is_missing(e, cell) ||
           (!feature->positive && !feature->classes &&
            sheaf_cell_number(cell, &(double){0}, &(char){0}) == SHEAF_MISSING);
}

static bool read_class(sheaf_encoder *e, const sheaf_feature *feature, size_t row, sheaf_cell cell,
                       float *out) {
    for (int i = 0; feature->classes[i]; i++)
        if (sheaf_cell_says_under(cell, feature->classes[i], e->options.schema->rules)) {
            *out = (float)i;
            return true;
        }
    return sheaf_encoder_refuse(e, feature, row, cell, "is not one of its task's classes");
}

static bool read_label(sheaf_encoder *e, const sheaf_feature *feature, size_t row, sheaf_cell cell,
                       float *out) {
    double y = 0;
    if (feature->task && is_missing(e, feature, cell)) {
        *out = NAN;
        return true;
    }
    if (is_empty(cell)) return sheaf_encoder_refuse_row(e, feature, row, "the label is empty");
    if (cell.kind == SHEAF_CELL_LIST)
        return sheaf_encoder_refuse(e, feature, row, cell, "is a list, but a label is one value");
    if (feature->classes) return read_class(e, feature, row, cell, out);
    if (feature->positive ||
        (sheaf_cell_truth(cell, &y) && sheaf_rules_know_truth(e->options.schema->rules, cell))) {
        *out = feature->positive ? is_positive(e, feature, cell) : (float)y;
        return true;
    }
    if (feature->binary && (sheaf_cell_number(cell, &y, &(char){0}) != SHEAF_NUMBER ||
                            !(y == -1 || (y >= 0 && y <= 1))))
        return sheaf_encoder_refuse(e, feature, row, cell,
                                    feature->task ? NOT_BINARY("its task's \"positive\"")
                                                  : NOT_BINARY("data.positive"));
    if (!sheaf_encoder_float(e, feature, row, cell, out)) return false;
    if (feature->binary) *out = MAX(*out, 0);
    return !isnan(*out) || sheaf_encoder_refuse(e, feature, row, cell, "is not a number");
}

static void encode(sheaf_encoder *e, const sheaf_feature *feature, sheaf_column column) {
    for (size_t row = 0; column.cells && row < e->chunk->rows; row++)
        read_label(e, feature, row, sheaf_column_cell(column, row),
                   sheaf_encoder_place(e, feature, row));
}

const sheaf_feature_type sheaf_feature_label = {
    .name = "label",
    .holds = SHEAF_HOLDS_FLOATS,
    .is_target = true,
    .encode = encode,
};
