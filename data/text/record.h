/* Splits delimited text into records and cells.
 *
 * Lines end with LF, CRLF or CR. Spaces around a cell are dropped. A cell may be quoted as in
 * RFC 4180. Tab-separated files rarely mean their quotes, so there a quote counts only if it
 * closes properly on the same line. */
#pragma once

#include "data/cells/cell.h"

enum { SHEAF_LONGEST_RECORD = 16 << 20 };
#define SHEAF_TOO_LONG "the row is longer than the limit of 16 MiB"

typedef struct {
    const char *delimiter;
    size_t length;
    bool stops[256]; /* bytes at which a cell may end */
} sheaf_dialect;

sheaf_dialect sheaf_dialect_of(const char *delimiter);

typedef struct {
    const char *end;     /* where the next record starts */
    size_t cells, lines; /* cells beyond the caller's room are only counted */
    bool empty;          /* no cell has any text */
    bool ascii;          /* it is known to be ASCII, with no escapes */
    const char *problem; /* NULL if it is well formed; otherwise it ends with its line */
} sheaf_record;

sheaf_record sheaf_record_split(const sheaf_dialect *dialect, const char *at, const char *end,
                                sheaf_cell *cells, size_t room);
/* Its plain twin, which it leaves any record to that is not simple. */
sheaf_record sheaf_record_split_plain(const sheaf_dialect *dialect, const char *at, const char *end,
                                      sheaf_cell *cells, size_t room);

/* Whether the record that starts at `at` could read otherwise with the text that follows `end`. */
static inline bool sheaf_record_may_go_on(sheaf_record record, const char *at, const char *end) {
    return (record.end == end || record.problem) && end - at <= SHEAF_LONGEST_RECORD;
}

/* The start of the line after the one that `at` is in. */
const char *sheaf_next_line(const char *at, const char *end);

/* The cell with its doubled quotes undone, in `scratch` if it has any. */
sheaf_cell sheaf_cell_plain(sheaf_cell cell, GString *scratch);
