/* What to read from the user's files, and the binary row that each record becomes. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum {
    SHEAF_TRANSFORM_NONE,
    SHEAF_TRANSFORM_LOG1P,
    SHEAF_TRANSFORM_STANDARDIZE,
} sheaf_transform;

typedef enum { SHEAF_DELIMITED, SHEAF_LIBSVM, SHEAF_LIBFFM } sheaf_format;

enum { SHEAF_MOST_FIELDS = 10000 };

/* Lists end with NULL. The three lists of features may be empty but are never NULL. */
typedef struct {
    /* The last two are read as a multi_hot column for each field, whose ids have values. */
    sheaf_format format;
    int64_t fields;  /* of libffm */
    GStrv columns;   /* NULL for files with a header */
    char *delimiter; /* NULL to find it */
    char *encoding;  /* NULL for UTF-8 */
    char *label;
    GStrv positive; /* NULL for numeric labels */
    char *weight;   /* may be NULL */
    GStrv numeric, categorical, multi_hot;
    GStrv separators; /* one for each multi_hot column */
    sheaf_transform numeric_transform;
    /* For an imported model. With this, categorical columns hold integers that are their own keys,
     * and it says which must fit an int32. */
    bool *narrow;
    bool *untransformed;   /* NULL, or the numerics that are exempt from the transform */
    const bool *float_ids; /* NULL, or the numerics that are ids unless they are transformed */
    bool binary_labels;
    int64_t max_bad_rows;
} sheaf_data_options;

static inline bool sheaf_data_transforms(const sheaf_data_options *options, uint32_t numeric) {
    return !options->untransformed || !options->untransformed[numeric];
}

static inline bool sheaf_data_is_float_id(const sheaf_data_options *options, uint32_t numeric) {
    return options->float_ids && options->float_ids[numeric] &&
           !sheaf_data_transforms(options, numeric);
}

/* A row is `stride` bytes: a u64 key for each categorical column, then these. */
typedef struct {
    uint32_t categorical, numeric, multi_hot;
    uint32_t bag_start; /* offset of a u64: where its bags' keys start in the list of all of them */
    uint32_t numerics;  /* offset of an f32 for each numeric column */
    uint32_t label;     /* offset of an f32, which the f32 weight follows */
    uint32_t bag_sizes; /* offset of an i32 for each multi_hot column */
    uint32_t stride;
    uint32_t item_words; /* u64s for an id in a bag: its key, then an f32 value if it has one */
} sheaf_row_layout;

static inline sheaf_row_layout sheaf_row_layout_of(const sheaf_data_options *options) {
    sheaf_row_layout row = {.categorical = g_strv_length(options->categorical),
                            .numeric = g_strv_length(options->numeric),
                            .multi_hot = g_strv_length(options->multi_hot)};
    row.bag_start = row.categorical * 8;
    row.numerics = row.bag_start + (row.multi_hot ? 8 : 0);
    row.label = row.numerics + row.numeric * 4;
    row.bag_sizes = row.label + 8;
    row.stride = (row.bag_sizes + row.multi_hot * 4 + 7) / 8 * 8;
    row.item_words = options->format == SHEAF_DELIMITED ? 1 : 2;
    return row;
}
