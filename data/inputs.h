/* The raw columns that a model is served with, by an exported graph and by `sheaf serve` alike. */
#pragma once

#include "data/schema.h"

/* The one input of a model on libsvm or libffm, which has whole lines. */
#define SHEAF_INPUT_OF_LINES "features"

typedef struct {
    const char *name; /* of the column */
    sheaf_fed_as type;
    int64_t length; /* of a vector; else 0 */
    /* The first feature that needs the column in another type or shape than earlier ones do, or
     * NULL. Such a column is text, which only Sheaf itself can read in all those ways. */
    const sheaf_feature *clash;
} sheaf_raw_input;

/* SHEAF_FED_NOTHING for a feature whose column is no input. */
static inline sheaf_fed_as sheaf_feature_fed_as(const sheaf_feature *feature) {
    return feature->tensor || feature->is_unread ? SHEAF_FED_NOTHING
                                                 : feature->type->fed_as(feature);
}

/* Of sheaf_raw_input, in the order of the features. */
GArray *sheaf_raw_inputs(const sheaf_schema *schema);
