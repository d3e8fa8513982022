/* A format recognises a file, and yields its rows as columns of cells. It knows nothing of models.
 *
 * A file is read in pieces, several at once, each in a lane of its own. For each piece the format
 * calls its sink's `begin`, then `take` and `reject` in the order of the rows, from any one thread.
 * It then calls `commit` for each piece in file order, on the thread that called `read`, while no
 * lane is at work. A piece that it does not commit is void. */
#pragma once

#include "base/error.h"
#include "data/cells/cell.h"

enum { SHEAF_MOST_COLUMNS = 100000 };

/* Row r has cells[r * stride]. */
typedef struct {
    const sheaf_cell *cells;
    size_t stride;
} sheaf_column;

/* Some consecutive rows. They last only for the call that is given them. */
typedef struct {
    size_t rows;
    const sheaf_column *columns; /* one for each that the request names, in that order */
    const size_t *lines;         /* each row's line, counted from 0 within its piece */
    bool decimal_comma;          /* a number in this file may have a comma as its decimal mark */
} sheaf_chunk;

/* A chunk with this many cells stays in the CPU's cache while its columns are encoded. */
enum { SHEAF_CHUNK_CELLS = 8192 };

typedef struct sheaf_row_sink sheaf_row_sink;

struct sheaf_row_sink {
    int lanes;
    void (*begin)(sheaf_row_sink *self, int lane);
    /* These two give false once the rest of the piece is not needed. It is still committed. */
    bool (*take)(sheaf_row_sink *self, int lane, const sheaf_chunk *chunk);
    bool (*reject)(sheaf_row_sink *self, int lane, size_t line, const char *cause);
    /* `first_line` counts from 1. In a file that has no lines, a row's number stands for its line.
     */
    bool (*commit)(sheaf_row_sink *self, int lane, size_t first_line, GError **error);
};

typedef struct sheaf_format sheaf_format;

/* What a job says of how its files are written. Each pointer may be NULL. */
typedef struct {
    const sheaf_format *format; /* of a file that no other format recognises */
    GStrv columns;              /* of delimited text without a header */
    char *delimiter, *encoding;
} sheaf_format_options;

typedef struct {
    const char *path;
    const char *name; /* of the file, in messages */
    const sheaf_format_options *options;
    char *const *columns; /* the names to yield, then NULL */
    /* Those of options->columns that a file to predict on may lack, and which are not asked for. */
    const char *absent_label, *absent_weight;
    bool training; /* so nothing that would be trained on may be passed over */
} sheaf_read_request;

struct sheaf_format {
    const char *name; /* as data.format has it */
    /* Tells by the file's name and its first bytes, after any gzip or zstd. NULL for a format that
     * has to be named. */
    bool (*recognises)(const char *name, const char *head, size_t length);
    /* An error in the file reads "name:line: cause". */
    bool (*read)(const sheaf_read_request *request, sheaf_row_sink *sink, GError **error);
};

/* Every format, then NULL. The first is the default. */
extern const sheaf_format *const sheaf_formats[];
extern const sheaf_format sheaf_format_delimited, sheaf_format_libsvm, sheaf_format_libffm;
