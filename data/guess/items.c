#include "data/guess/items.h"

#include <float.h>
#include <math.h>

#include "data/cells/key.h"
#include "data/cells/list.h"
#include "data/cells/number.h"

enum { MOST_ITEMS = 1000000 }; /* that are looked at */

bool sheaf_item_has_weight(sheaf_cell item, sheaf_cell *id) {
    sheaf_cell bare;
    sheaf_cell weight;
    double value = 0;
    char mark = 0;
    if (!sheaf_item_weighted(item, &bare, &weight) ||
        sheaf_cell_number(weight, &value, &mark) != SHEAF_NUMBER || mark == ',' ||
        fabs(value) > FLT_MAX)
        return false;
    *id = bare;
    return true;
}

static void count_item(sheaf_item_counts *c, sheaf_cell item) {
    double value = 0;
    bool number = sheaf_cell_number(item, &value, &(char){0}) == SHEAF_NUMBER;
    c->items++;
    c->numbers += number;
    c->fractions += number && value != floor(value);
    c->weighted += sheaf_item_has_weight(item, &item);
    char *id = sheaf_cell_category(item, SHEAF_CELL_RULES_NEWEST);
    c->with_digits += strpbrk(id, G_CSET_DIGITS) != NULL;
    g_hash_table_add(c->ids, id);
}

static gint ascending(gconstpointer x, gconstpointer y) {
    return (*(const guint *)x > *(const guint *)y) - (*(const guint *)x < *(const guint *)y);
}

sheaf_item_counts sheaf_count_items(const sheaf_profile *profile, const char *separator) {
    sheaf_item_counts c = {.ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    g_autoptr(GArray) items = g_array_new(false, false, sizeof(sheaf_cell));
    g_autoptr(GArray) lengths = g_array_new(false, false, sizeof(guint));
    g_autoptr(GStringChunk) copies = g_string_chunk_new(4096);
    for (size_t i = 0; i < profile->distinct && c.items < MOST_ITEMS; i++) {
        const sheaf_profile_value *value = &profile->values[i];
        if (value->missing || sheaf_cell_items(sheaf_cell_of(value->text), separator ?: "|",
                                               SHEAF_CELL_RULES_NEWEST, items, copies))
            continue;
        for (guint k = 0; k < items->len; k++) count_item(&c, g_array_index(items, sheaf_cell, k));
        c.several += items->len > 1;
        if (items->len) g_array_append_val(lengths, items->len);
    }
    c.cells = lengths->len;
    if (!c.cells) return c;
    g_array_sort(lengths, ascending);
    c.usual_length = g_array_index(lengths, guint, c.cells / 2);
    c.longest = g_array_index(lengths, guint, c.cells - 1);
    for (size_t i = 0; i < c.cells; i++)
        c.of_usual_length += g_array_index(lengths, guint, i) == c.usual_length;
    return c;
}

void sheaf_item_counts_clear(sheaf_item_counts *counts) {
    g_clear_pointer(&counts->ids, g_hash_table_unref);
}
