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
    bool stops[256];  /* bytes at which a cell may end */
    bool aligned;     /* any run of spaces and tabs is one delimiter, and none at a line's ends */
    bool backslashes; /* a backslash protects the next character, and quotes are not doubled */
    bool long_quotes; /* a quoted cell may have line breaks even between tabs */
} sheaf_dialect;

/* For a delimiter that a job names. */
sheaf_dialect sheaf_dialect_of(const char *delimiter);
/* For one that is found in a file, where a space stands for any run of blanks. */
sheaf_dialect sheaf_dialect_found(const char *delimiter);

typedef struct {
    const char *end;     /* where the next record starts */
    size_t cells, lines; /* cells beyond the caller's room are only counted */
    bool empty;          /* no cell has any text */
    bool ascii;          /* it is known to be ASCII, with no escapes */
    bool backslashes;    /* its cells' escapes are those, and not doubled quotes */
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

/* One of the record's cells with its escapes undone, in `scratch` if it has any. A backslash before
 * a letter or another backslash stays, as it does in a record that needs no escapes to be split. */
sheaf_cell sheaf_record_plain_cell(sheaf_record record, sheaf_cell cell, GString *scratch);

/* Splits one record into copies of its cells, as valid UTF-8 without escapes. */
GStrv sheaf_record_texts(const sheaf_dialect *dialect, const char *at, const char *end,
                         sheaf_record *record);
