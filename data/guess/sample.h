/* The top rows of a user's files, read without being told their delimiter or columns. */
#pragma once

#include "base/error.h"
#include "data/formats/format.h"
#include "data/text/record.h"

typedef struct {
    const sheaf_format *format;
    const char *delimiter;
    size_t header_rows; /* 0 without a header; it may stand under rows that group its columns */
    GPtrArray *names;   /* made up if there is no header; libsvm and libffm have just the label */
    size_t label;       /* its column */
    GArray *cells;      /* of sheaf_cell, row by row */
    size_t rows;
    size_t titles;     /* lines above the rows that no header vouches for */
    double total_rows; /* of all the files, as an estimate */
    GPtrArray *texts;  /* that the cells point into */
    void (*warn)(const char *message);
} sheaf_sample;

/* `label` is a name or a position from 1, and may be NULL for libsvm and libffm. */
sheaf_sample *sheaf_sample_new(char *const *files, const char *encoding, const char *label,
                               void (*warn)(const char *message), GError **error);
void sheaf_sample_free(sheaf_sample *sample);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_sample, sheaf_sample_free)

static inline sheaf_cell sheaf_sample_cell(const sheaf_sample *sample, size_t row, size_t column) {
    return g_array_index(sample->cells, sheaf_cell, row * sample->names->len + column);
}
