/* The items of a cell that holds a list. */
#pragma once

#include "data/cells/cell.h"

/* Whether the cell is text that one pair of [] or {} encloses. */
bool sheaf_cell_is_bracketed(sheaf_cell cell);

/* Sets `items`, an array of sheaf_cell, to the cell's items that are not empty or null. Gives NULL,
 * or what is wrong with the cell.
 *
 * A typed list has its items, and a number is a list of one. Text is split at `separator`, unless
 * the rules know brackets and it is bracketed as Python, numpy, JSON or PostgreSQL print a list.
 * Items that had escapes are copied to `copies`. */
const char *sheaf_cell_items(sheaf_cell cell, const char *separator, sheaf_cell_rules rules,
                             GArray *items, GStringChunk *copies);

/* The same for a list of numbers, where a missing item keeps its place. Without a `separator`, text
 * is split at any of , ; | or at spaces. */
void sheaf_cell_elements(sheaf_cell cell, const char *separator, GArray *elements);

/* Parts a pair, or a text at its last colon. Gives false for an item that has no weight. */
bool sheaf_item_weighted(sheaf_cell item, sheaf_cell *id, sheaf_cell *weight);
