/* Turns a stretch of a file's records into binary rows. Pieces are independent, so threads can
 * parse several at once. */
#pragma once

#include "worker/input/header.h"

typedef struct {
    size_t line; /* counted from 0 within the piece */
    char *cause;
} sheaf_bad_row;

typedef struct {
    const sheaf_data_options *options;
    const sheaf_header *header;
    sheaf_row_layout layout;
    /* To set before parsing: it takes the records that start in [start, limit). */
    const char *start, *limit, *file_end;

    const char *end; /* where its last record ended */
    size_t lines, rows;
    GByteArray *data;  /* the rows; their bag_start counts from this piece's first key */
    GArray *row_lines; /* of size_t: where each row starts, from 0 */
    GArray *bag_keys;  /* of uint64_t */
    GArray *bad;       /* of sheaf_bad_row; parsing stops once it passes max_bad_rows */
    /* 1 + the first line that has a number with a decimal point, and with a decimal comma. */
    size_t point_line, comma_line;

    uint64_t *seeds; /* by feature */
    sheaf_cell *cells;
    GString *scratch;
} sheaf_piece;

sheaf_piece *sheaf_piece_new(const sheaf_data_options *options, const sheaf_header *header);
void sheaf_piece_free(sheaf_piece *piece);

/* Replaces the results of the last parse. */
void sheaf_piece_parse(sheaf_piece *piece);
