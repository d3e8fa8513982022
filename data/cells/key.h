/* From a cell to the key of its row in a table. Checkpoints store keys, so this can never change:
 * a key is the XXH3 of the category's text in Unicode's NFC, seeded with the XXH3 of the table's
 * name. A whole number counts as its plain digits, however it is written. */
#pragma once

#include "data/cells/cell.h"

uint64_t sheaf_table_seed(const char *table);

/* A cell that is no list has a key, and a hash of its text as it stands. */
typedef struct {
    uint64_t key, spelling;
} sheaf_hashes;

sheaf_hashes sheaf_cell_hashes(sheaf_cell cell, uint64_t table_seed, sheaf_cell_rules rules);

/* The same for `count` cells that lie `stride` cells apart, and faster. Stops at a list or a pair,
 * and gives how many it has done. */
size_t sheaf_cells_hashes(const sheaf_cell *cells, size_t stride, size_t count, uint64_t table_seed,
                          sheaf_cell_rules rules, sheaf_hashes *out);

static inline uint64_t sheaf_cell_key(sheaf_cell cell, uint64_t table_seed) {
    return sheaf_cell_hashes(cell, table_seed, SHEAF_CELL_RULES_NEWEST).key;
}

/* The text that the key is a hash of. */
char *sheaf_cell_category(sheaf_cell cell, sheaf_cell_rules rules);

/* A text's plain digits if it is a whole number written as a real: 260.0, and from rules 2 on also
 * 260. and 2.6e+02. Any other text is given back as it is, so 0260 and 26e1 stay what they are. */
sheaf_cell sheaf_cell_plain_digits(sheaf_cell cell, sheaf_cell_rules rules, sheaf_digits *digits);
