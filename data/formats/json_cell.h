/* A JSON value as a cell. A number stays text, so that it loses no digit. */
#pragma once

#include "data/cells/cell.h"

/* `json` is valid and has no blanks between its tokens, as DuckDB writes it; or it is empty. An
 * array becomes a list, and an object of numbers a list of pairs. In an array, an object of two
 * values or ["id", weight] is a pair. Gives NULL, or what is wrong, to follow the column's name.
 *
 * The cell points into `json`, and into blocks that are added to `blocks` for g_free. */
const char *sheaf_json_cell(sheaf_cell json, GPtrArray *blocks, sheaf_cell *cell);
