/* Parses whole files, on several threads, and hands their rows on in file order. */
#pragma once

#include "data/encoder.h"

/* A further test of parsed rows. It gives NULL if all pass; for a single row, why it does not. */
typedef struct sheaf_row_check {
    char *(*object_to)(struct sheaf_row_check *self, const guint8 *rows, size_t count);
} sheaf_row_check;

typedef struct {
    const sheaf_data_options *options;
    bool labelled;
    int threads;
    void (*warn)(const char *message); /* about each bad row that is skipped */
    int64_t bad_rows;                  /* so far, over all files */
    sheaf_row_check *check;            /* may be NULL */
    sheaf_spellings *spellings;        /* notes the ids of rows to train on; NULL for others */
} sheaf_reader;

typedef bool (*sheaf_row_sink)(sheaf_piece *piece, void *data, GError **error);

/* An error in the file reads "path:line: cause". */
bool sheaf_reader_read(sheaf_reader *reader, const char *path, sheaf_row_sink sink, void *data,
                       GError **error);
