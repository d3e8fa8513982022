/* Parses whole files, on several threads, and hands their rows on in file order. */
#pragma once

#include "worker/input/piece.h"

typedef struct {
    const sheaf_data_options *options;
    bool labelled;
    int threads;
    void (*warn)(const char *message); /* about each bad row that is skipped */
    int64_t bad_rows;                  /* so far, over all files */
} sheaf_reader;

typedef bool (*sheaf_row_sink)(sheaf_piece *piece, void *data, GError **error);

/* An error in the file reads "path:line: cause". */
bool sheaf_reader_read(sheaf_reader *reader, const char *path, sheaf_row_sink sink, void *data,
                       GError **error);
