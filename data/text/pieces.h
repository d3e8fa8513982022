/* Cuts a text into pieces of whole records, and has them parsed on several threads. */
#pragma once

#include "data/formats/format.h"
#include "data/text/window.h"

typedef struct {
    sheaf_row_sink *sink;
    int lane;
    /* Its records are those that start before `limit`. */
    const char *limit, *text_end;
    bool more; /* the file goes on past `text_end`, so a record that ends there must be left */
    /* The parser moves these on past each record that it takes. */
    const char *at;
    size_t lines;
} sheaf_piece;

/* Gives a piece's rows to its sink. */
typedef void (*sheaf_piece_parser)(sheaf_piece *piece, void *data);

/* Reads from where the window stands to the end of the file. */
bool sheaf_pieces_read(sheaf_window *window, sheaf_row_sink *sink, sheaf_piece_parser parse,
                       void *data, GError **error);
