/* ONNX nodes that do to strings what data/cells/ does to cells. ONNX can split, join and match
 * strings, and little else, and each split pads its pieces with empty ones. */
#pragma once

#include "data/cells/cell.h"
#include "graph/onnx/writer.h"

const char *sheaf_write_matches(sheaf_writer *w, const char *x, const char *pattern);

/* Adds an axis for the pieces, with at least `spare` empty ones at its end. A NULL `delimiter`
 * splits at runs of spaces. */
const char *sheaf_write_split(sheaf_writer *w, const char *x, const char *delimiter, int spare);
/* One place of the last axis, without that axis. */
const char *sheaf_write_piece(sheaf_writer *w, const char *pieces, int64_t index);
/* The text before the first `mark`, or all of it. */
const char *sheaf_write_before(sheaf_writer *w, const char *x, const char *mark);

/* As sheaf_cell_trim and sheaf_cell_category, but for composing accents. */
const char *sheaf_write_category(sheaf_writer *w, const char *x, sheaf_cell_rules rules);

/* As sheaf_cell_number, in float32, with NaN for a missing one. */
const char *sheaf_write_number(sheaf_writer *w, const char *x);

/* As sheaf_cell_items, but for escapes. From [batch] it gives [batch, n]: the last `most` items, or
 * all if that is 0, in their order, padded with empty ones at the end. */
const char *sheaf_write_items(sheaf_writer *w, const char *x, const char *separator, int64_t most,
                              sheaf_cell_rules rules);

/* As sheaf_item_weighted, on [batch, n]. Gives the ids, and sets the weights' text. An id with more
 * than `most_colons` comes out with one more than that. */
const char *sheaf_write_weighted(sheaf_writer *w, const char *items, int most_colons,
                                 const char **weights);
