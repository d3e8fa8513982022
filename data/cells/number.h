/* The number or the truth that a cell holds. A list is neither. */
#pragma once

#include "data/cells/cell.h"

typedef enum { SHEAF_NUMBER, SHEAF_MISSING, SHEAF_NOT_A_NUMBER } sheaf_number_kind;

/* Reads a decimal number, true or false, or an amount like $1,234.50 that can be read in only one
 * way. Sets `*mark` if the text shows whether its decimal mark is a point or a comma; a lone comma,
 * as in 1,234, is taken for one. An empty cell and a missing word read as 0. */
sheaf_number_kind sheaf_cell_number(sheaf_cell cell, double *value, char *mark);

/* The same where the decimal mark is known, so that the other can only part thousands. */
sheaf_number_kind sheaf_cell_number_with_mark(sheaf_cell cell, char decimal, double *value);

/* Reads a whole number exactly; 260.0 is one, and so are the words that sheaf_cell_truth reads. */
bool sheaf_cell_integer(sheaf_cell cell, int64_t *value);

/* Whether the cell is a whole number in digits, even one beyond int64, as a uint64 may be. */
bool sheaf_cell_is_whole(sheaf_cell cell);

/* Reads true and false, yes and no, y and n or the like, in any letter case, as 1 or 0. */
bool sheaf_cell_truth(sheaf_cell cell, double *value);

/* Whether the rules know the cell's spelling of a number, of a truth, or of an integer. The
 * functions above take every spelling, but rules 1 have fewer, and a run may have skipped rows for
 * those. */
bool sheaf_rules_know_number(sheaf_cell_rules rules, sheaf_cell cell);
bool sheaf_rules_know_truth(sheaf_cell_rules rules, sheaf_cell cell);
bool sheaf_rules_know_integer(sheaf_cell_rules rules, sheaf_cell cell);

/* Whether the cell says `word`, in any letter case, where 1.0 says 1. */
bool sheaf_cell_says_under(sheaf_cell cell, const char *word, sheaf_cell_rules rules);

static inline bool sheaf_cell_says(sheaf_cell cell, const char *word) {
    return sheaf_cell_says_under(cell, word, SHEAF_CELL_RULES_NEWEST);
}
