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
    size_t most_rows; /* that a piece should have, for the memory that they take; or 0 */
    void (*begin)(sheaf_row_sink *self, int lane);
    /* These two give false once the rest of the piece is not needed. It is still committed. */
    bool (*take)(sheaf_row_sink *self, int lane, const sheaf_chunk *chunk);
    bool (*reject)(sheaf_row_sink *self, int lane, size_t line, const char *cause);
    /* Hears of an empty line or a comment among the rows. It is NULL unless each row is answered,
     * as by predict; a format then also yields a row whose cells are all empty. */
    void (*pass_over)(sheaf_row_sink *self, int lane, size_t line);
    /* `first_line` counts from 1. In a file that has no lines, a row's number stands for its line.
     */
    bool (*commit)(sheaf_row_sink *self, int lane, size_t first_line, GError **error);
    /* `commit` sets this when it wants no more of the file, and the read then ends in success. */
    bool satisfied;
};

typedef struct sheaf_format sheaf_format;

/* What a job says of how its files are written. Each pointer may be NULL. */
typedef struct {
    const sheaf_format *format; /* see sheaf_format_of */
    GStrv columns;              /* of delimited text without a header */
    char *delimiter, *encoding;
    char *decimal; /* the decimal mark of numbers in text, a point or a comma */
    GStrv missing; /* further texts for a missing number or time */
} sheaf_format_options;

typedef struct {
    const char *path;
    const sheaf_format_options *options;
    char *const *columns; /* the names to yield, then NULL */
    /* For each of those, what to yield where the file has no such column: a folder's value, with a
     * stride of 0. Without cells, the column must be there. It may be NULL. */
    const sheaf_column *defaults;
    /* The job's label and weight columns, or NULL. A file without a header may lack those that are
     * not asked for. */
    const char *label, *weight;
    sheaf_cell_rules rules; /* of the run; 0 stands for the newest */
    bool training;          /* so nothing that would be trained on may be passed over */
} sheaf_read_request;

typedef enum {
    SHEAF_DECLARED_TEXT,
    SHEAF_DECLARED_INTEGER,
    SHEAF_DECLARED_REAL,
    SHEAF_DECLARED_BOOLEAN,  /* yielded as the text true or false */
    SHEAF_DECLARED_TIME,     /* a date or a timestamp, yielded as ISO 8601 text in UTC */
    SHEAF_DECLARED_PAIR,     /* only in a list */
    SHEAF_DECLARED_UNUSABLE, /* a read that asks for it fails */
} sheaf_declared_kind;

/* A column as a typed file declares it. An integer or a real may still be yielded as its text. */
typedef struct {
    char *name; /* a struct's field is "struct.field" */
    sheaf_declared_kind kind;
    bool list; /* of items of that kind */
} sheaf_declared_column;

typedef struct {
    GArray *columns; /* of sheaf_declared_column, in the file's order; it frees their names */
    int64_t rows;    /* -1 if the file does not say */
} sheaf_description;

static inline void sheaf_description_clear(sheaf_description *description) {
    g_clear_pointer(&description->columns, g_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sheaf_description, sheaf_description_clear)

struct sheaf_format {
    const char *name; /* as data.format has it */
    /* Tells by the file's name and its first bytes, after any gzip or zstd. NULL for a format that
     * has to be named. */
    bool (*recognises)(const char *name, const char *head, size_t length);
    /* An error in the file reads "path:line: cause". */
    bool (*read)(const sheaf_read_request *request, sheaf_row_sink *sink, GError **error);
    /* Fills a zeroed description, which the caller clears. NULL for a format without types. */
    bool (*describe)(const char *path, const sheaf_format_options *options,
                     sheaf_description *description, GError **error);
};

/* Every format, then NULL. The first is the default. */
extern const sheaf_format *const sheaf_formats[];
extern const sheaf_format sheaf_format_delimited, sheaf_format_libsvm, sheaf_format_libffm,
    sheaf_format_parquet, sheaf_format_jsonl;

/* The format that recognises the file, else that of the options if it is one that has to be named,
 * else the default. */
const sheaf_format *sheaf_format_of(const char *path, const sheaf_format_options *options,
                                    GError **error);

/* Reads the file in its format, with the partitions in its path as the request's defaults. */
bool sheaf_format_read(sheaf_read_request request, sheaf_row_sink *sink, GError **error);
