/* What the cells of a column hold if they are taken for lists. */
#pragma once

#include "data/guess/profile.h"

typedef struct {
    GHashTable *ids; /* the set of the items' texts, as categories, without any weights */
    /* Counts over the column's different texts, each taken once. */
    size_t cells, items;
    size_t weighted, numbers, fractions, with_digits; /* items */
    size_t several;                                   /* cells with more than one item */
    size_t usual_length, of_usual_length;             /* the median, and the cells that have it */
    size_t longest;
} sheaf_item_counts;

/* `separator` may be NULL for lists in brackets. */
sheaf_item_counts sheaf_count_items(const sheaf_profile *profile, const char *separator);
void sheaf_item_counts_clear(sheaf_item_counts *counts);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sheaf_item_counts, sheaf_item_counts_clear)

/* Whether the item is id:weight, with a number as its weight. It then sets `id`. */
bool sheaf_item_has_weight(sheaf_cell item, sheaf_cell *id);
