/* Numbers as people and spreadsheets write them: with their thousands in groups, a currency's sign
 * or a percent sign. */
#pragma once

#include "data/cells/cell.h"

/* Reads a text such as 1,234.50, -1 234,50 €, $12 or 7.5%, where `decimal` is the decimal mark.
 * The other mark, a space or an apostrophe may part whole groups of digits. */
bool sheaf_cell_amount(sheaf_cell cell, char decimal, double *value);
