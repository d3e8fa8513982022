/* Fills one zeroed binary row. Each gives NULL, or why the row is bad. */
#pragma once

#include "data/encoder.h"

/* From the piece's cells. */
char *sheaf_row_from_cells(sheaf_piece *piece, guint8 *row);

/* From a line of libsvm or libffm. A field past data.fields is bad in a row to train on, and
 * elsewhere is one that was never trained on. */
char *sheaf_row_from_features(sheaf_piece *piece, const char *at, const char *end, guint8 *row);
