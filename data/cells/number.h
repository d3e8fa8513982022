/* The number or the truth that a cell holds. A list is neither. */
#pragma once

#include "data/cells/cell.h"

typedef enum { SHEAF_NUMBER, SHEAF_MISSING, SHEAF_NOT_A_NUMBER } sheaf_number_kind;

/* Reads a decimal number, with a comma or a point as its mark, and sets `*mark` to that one if it
 * has a fraction. Empty, NA, N/A, NaN, null, None and ? are missing, and read as 0. */
sheaf_number_kind sheaf_cell_number(sheaf_cell cell, double *value, char *mark);

/* Reads a whole number exactly; 260.0 is one, and so are the words that sheaf_cell_truth reads. */
bool sheaf_cell_integer(sheaf_cell cell, int64_t *value);

/* Whether the cell is a whole number in digits, even one beyond int64, as a uint64 may be. */
bool sheaf_cell_is_whole(sheaf_cell cell);

/* Reads true, false, yes or no, in any letter case, as 1 or 0. */
bool sheaf_cell_truth(sheaf_cell cell, double *value);

/* Whether the cell says `word`, in any letter case, where 1.0 says 1. */
bool sheaf_cell_says_under(sheaf_cell cell, const char *word, sheaf_cell_rules rules);

static inline bool sheaf_cell_says(sheaf_cell cell, const char *word) {
    return sheaf_cell_says_under(cell, word, SHEAF_CELL_RULES_NEWEST);
}
