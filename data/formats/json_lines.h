/* Runs DuckDB over the lines of a piece of JSON lines. The lines are cut here and not by DuckDB,
 * which would guess types from a sample, and cannot say on which line a row was. */
#pragma once

#include "data/formats/duckdb.h"
#include "data/text/pieces.h"

/* A line that is not blank. */
typedef struct {
    size_t number; /* from 0 within its piece */
    sheaf_cell text;
    const char *problem; /* why DuckDB is not given it, or NULL */
} sheaf_json_line;

/* Takes the piece's lines, and gives them as sheaf_json_line. */
GArray *sheaf_json_lines_take(sheaf_piece *piece);

/* Starts `SELECT selection` over a row for each line that has no problem, with its text as `line`.
 * Without any such line, it has one row of empty text. */
sheaf_query *sheaf_json_lines_select(const GArray *lines, const char *selection, GError **error);

/* Says what is wrong with a line that DuckDB cannot parse. */
char *sheaf_json_line_explain(const sheaf_json_line *line);
