/* Reads whole files, in any format and on several threads, and hands their rows on in file order.
 */
#pragma once

#include "data/encoder.h"

/* A further test of encoded rows. It gives NULL if all pass; for a single row, why it does not. */
typedef struct sheaf_row_check {
    char *(*object_to)(struct sheaf_row_check *self, sheaf_segment rows);
} sheaf_row_check;

typedef struct {
    const sheaf_schema *schema;
    const sheaf_scales *scales; /* NULL while they are being measured */
    const sheaf_format_options *format;
    bool labelled; /* otherwise labels and weights are not read */
    bool training; /* the rows are to be trained on */
    int threads;
    int64_t max_bad_rows;
    int64_t bad_rows;                  /* so far, over all files */
    void (*warn)(const char *message); /* about each bad row that is skipped; may be NULL */
    sheaf_row_check *check;            /* may be NULL */
    sheaf_vocabulary *vocabulary;      /* notes the spellings of ids; may be NULL */
} sheaf_reader;

/* Is given each piece's rows, which it may change. */
typedef bool (*sheaf_piece_taker)(sheaf_encoder *piece, const char *file, void *data,
                                  GError **error);

/* An error in a file reads "path:line: cause". */
bool sheaf_reader_read(sheaf_reader *reader, char *const *paths, sheaf_piece_taker take, void *data,
                       GError **error);
