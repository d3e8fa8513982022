/* The top rows of a user's files, read by their format as training will read them. */
#pragma once

#include "data/formats/format.h"

/* Each different text is kept once, so that it is parsed once. */
typedef struct {
    char *name;
    bool declared; /* by a typed file, as `kind` and `list` say */
    sheaf_declared_kind kind;
    bool list;
    const char *fault; /* why a job cannot read it, or NULL. It then has no cells */
    GPtrArray *texts;  /* in the order of their first rows */
    GArray *codes;     /* a guint32 for each row: which of `texts` it has */
} sheaf_sample_column;

typedef struct {
    /* What a job has to say to read the files. With `columns`, the names are made up. */
    sheaf_format_options options;
    bool semicolons;    /* stand between the cells, as where commas are decimal marks */
    GPtrArray *columns; /* of sheaf_sample_column; libsvm and libffm have just the label */
    size_t label;       /* its place in `columns` */
    size_t rows;
    size_t bad_rows;     /* that the format refused */
    char *first_bad_row; /* "path:line: cause", or NULL */
    bool whole;          /* every row of every file was read */
    double total_rows;   /* of all the files, as an estimate */
    GStringChunk *texts;
} sheaf_sample;

/* `label` is a name or a position from 1, and may be NULL for libsvm and libffm. */
sheaf_sample *sheaf_sample_new(char *const *files, const char *encoding, const char *label,
                               GError **error);
void sheaf_sample_free(sheaf_sample *sample);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_sample, sheaf_sample_free)

static inline sheaf_sample_column *sheaf_sample_at(const sheaf_sample *sample, size_t column) {
    return sample->columns->pdata[column];
}
