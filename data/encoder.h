/* Turns a stretch of a file's records into binary rows. Pieces are independent, so threads can
 * parse several at once. */
#pragma once

#include "data/text/header.h"
#include "data/vocabulary.h"

enum { SHEAF_KEPT_LOGS = 1024 };

typedef struct {
    size_t line; /* counted from 0 within the piece */
    char *cause;
} sheaf_bad_row;

typedef struct {
    const sheaf_data_options *options;
    const sheaf_header *header;
    sheaf_row_layout layout;
    const sheaf_spellings *spellings; /* for rows to train on; else NULL */
    /* To set before parsing: it takes the records that start in [start, limit), but stops at
     * one that may go on past the text in view. */
    const char *start, *limit, *text_end;
    bool more; /* the file goes on past `text_end` */

    const char *end; /* where its last record ended */
    size_t lines, rows;
    GByteArray *data;   /* the rows; their bag_start counts from this piece's first key */
    GArray *row_lines;  /* of size_t: where each row starts, from 0 */
    GArray *bag_keys;   /* of uint64_t */
    sheaf_finds *finds; /* with `spellings`; they last as long as the text does */
    GArray *bad;        /* of sheaf_bad_row; parsing stops once it passes max_bad_rows */
    /* 1 + the first line that has a number with a decimal point, and with a decimal comma. */
    size_t point_line, comma_line;

    uint64_t *seeds; /* by feature */
    sheaf_cell *cells;
    GString *scratch;
    GStringChunk *copies;         /* of spellings that are not in the text as they are */
    GArray *features;             /* of one row of libsvm or libffm */
    double logs[SHEAF_KEPT_LOGS]; /* log1p of small counts, which most numerics are */
} sheaf_piece;

sheaf_piece *sheaf_piece_new(const sheaf_data_options *options, const sheaf_header *header,
                             const sheaf_spellings *spellings);
void sheaf_piece_free(sheaf_piece *piece);

/* Replaces the results of the last parse. */
void sheaf_piece_parse(sheaf_piece *piece);
