/* Finds lists of ids, with weights or without, and tells them from vectors and from free text. */
#include "data/cells/list.h"

#include <float.h>
#include <math.h>

#include "base/text.h"
#include "data/cells/number.h"
#include "data/guess/column.h"
#include "data/guess/decimal.h"
#include "data/guess/items.h"
#include "data/guess/names.h"

enum { MOST_KEPT_ITEMS = 200 };

static bool is_named_as_list(const sheaf_profile *p) {
    return sheaf_name_suggests(p->name, SHEAF_NAME_LIST) ||
           sheaf_name_suggests(p->name, SHEAF_NAME_HISTORY) ||
           sheaf_name_suggests(p->name, SHEAF_NAME_VECTOR);
}

static bool is_vector(const sheaf_profile *p, const sheaf_item_counts *c) {
    if (c->usual_length < 2 || c->numbers * 100 < c->items * 99 ||
        c->of_usual_length * 10 < c->cells * 9)
        return false;
    bool flags = c->usual_length >= 4 && g_hash_table_size(c->ids) <= 2;
    return c->fractions || flags || sheaf_name_suggests(p->name, SHEAF_NAME_VECTOR);
}

/* 1,234 and 1 234 are amounts, unless every group has three digits, as ids below 1000 may. */
static bool is_grouped_number(const sheaf_profile *p) {
    return p->words * 20 <= p->filled &&
           (p->fractions || sheaf_profile_share(p, "^\\W*\\d\\d?[, ]\\d") > 0 ||
            sheaf_name_suggests(p->name, SHEAF_NAME_AMOUNT));
}

/* Bars and carets hardly occur but in lists. Any other mark must leave far fewer different items
 * than there were different cells, or items that can only be ids or numbers. */
static bool splits_well(const sheaf_profile *p, const char *mark) {
    size_t marked = 0;
    for (size_t i = 0; i < p->distinct; i++)
        if (strchr(p->values[i].text, *mark)) marked += p->values[i].rows;
    if (strchr("|^\x02", *mark)) return marked * 50 > p->filled;
    bool named = is_named_as_list(p);
    if (marked * (named ? 50 : 5) <= p->filled || is_grouped_number(p)) return false;
    g_auto(sheaf_item_counts) c = sheaf_count_items(p, mark);
    bool decimal_commas = *mark == ',' && c.longest == 2 && c.numbers == c.items && !c.fractions &&
                          !sheaf_commas_part_items(p->column);
    if ((named && (*mark != ' ' || c.cells >= SHEAF_FEWEST_ROWS)) || is_vector(p, &c)) return true;
    bool only_ids = c.with_digits == c.items && (c.longest > 2 || c.weighted == c.items);
    return !decimal_commas && (only_ids || g_hash_table_size(c.ids) * (size_t)2 < c.cells);
}

static const char *separator_of(const sheaf_profile *p) {
    static const char *const marks[] = {"\x02", "|", "^", ";", ",", " "};
    for (size_t i = 0; i < G_N_ELEMENTS(marks); i++)
        if (splits_well(p, marks[i])) return marks[i];
    return NULL;
}

static bool is_bracketed(const sheaf_profile *p) {
    size_t bracketed = 0;
    for (size_t i = 0; i < p->distinct; i++)
        if (sheaf_cell_is_bracketed(sheaf_cell_of(p->values[i].text)))
            bracketed += p->values[i].rows;
    /* Windows writes a GUID in braces. */
    return bracketed * 10 >= p->filled * 9 &&
           sheaf_profile_share(p, "^\\{[-[:xdigit:]]{36}\\}$") < 0.5;
}

/* Python's tuples, dictionaries and lists of pairs, which no feature reads. */
static bool is_other_collection(const sheaf_profile *p) {
    static const char *const pattern =
        "^(\\((['\"].*['\"]|-?\\d[\\d.]*)(, "
        ".*|,)\\)|\\[[[({].*,.*[])}]\\]|\\{['\"][^'\"]*['\"]:.*\\})$";
    return p->words && !p->column->list && sheaf_profile_share(p, pattern) > 0.3;
}

/* Sentences or names that mostly differ from row to row. Those that recur are categories. */
static bool is_prose(const sheaf_profile *p) {
    static const char *const sentence =
        "(?i)(^| )(the|an?|and|is|was|of|to|it|i|you|this|for|with|not|very|und|der|de|la|que) ";
    if (p->distinct * 3 < p->filled || p->filled < SHEAF_FEWEST_ROWS || is_named_as_list(p) ||
        sheaf_profile_share(p, " ") < 0.5 || sheaf_profile_share(p, "[|^]") > 0.2)
        return false;
    return sheaf_profile_share(p, sentence) > 0.3 ||
           (p->distinct * 4 > p->filled * 3 && sheaf_name_suggests(p->name, SHEAF_NAME_PROSE));
}

static const char *vector_problem(sheaf_cell cell, const sheaf_column_guess *guess, GArray *items) {
    sheaf_cell_elements(cell, guess->separator, items);
    if (items->len && items->len != guess->length) return "has another length than the rest";
    for (guint i = 0; i < items->len; i++) {
        double value = 0;
        char mark = 0;
        sheaf_cell item = g_array_index(items, sheaf_cell, i);
        if (sheaf_cell_number(item, &value, &mark) == SHEAF_NOT_A_NUMBER || fabs(value) > FLT_MAX)
            return "has an item that is not a number";
    }
    return NULL;
}

static const char *list_problem(sheaf_cell cell, const sheaf_column_guess *guess, GArray *items) {
    g_autoptr(GStringChunk) copies = g_string_chunk_new(256);
    const char *problem =
        sheaf_cell_items(cell, guess->separator ?: "|", SHEAF_CELL_RULES_NEWEST, items, copies);
    for (guint i = 0; !problem && guess->weighted && i < items->len; i++)
        if (!sheaf_item_has_weight(g_array_index(items, sheaf_cell, i), &(sheaf_cell){0}))
            problem = "has an item without a weight";
    return problem;
}

/* A column of which training would refuse many cells is left out. */
static void mark_refused_cells(sheaf_profile *p, sheaf_column_guess *guess) {
    g_autoptr(GArray) items = g_array_new(false, false, sizeof(sheaf_cell));
    size_t refused = 0;
    for (size_t i = 0; i < p->distinct; i++) {
        sheaf_cell cell = sheaf_cell_of(p->values[i].text);
        const char *problem = guess->role == SHEAF_ROLE_VECTOR ? vector_problem(cell, guess, items)
                                                               : list_problem(cell, guess, items);
        if (!problem || (p->values[i].missing && guess->role == SHEAF_ROLE_VECTOR)) continue;
        p->values[i].refused = true;
        g_autofree char *quoted = sheaf_text_quote(cell.text, cell.length);
        if (!refused) sheaf_guess_note(guess, "%s %s", quoted, problem);
        refused += p->values[i].rows;
        guess->warns = true;
    }
    if (refused > 1 + p->rows / 20) guess->role = SHEAF_ROLE_LEFT_OUT;
}

static void guess_items(sheaf_profile *p, sheaf_column_guess *guess) {
    g_auto(sheaf_item_counts) c = sheaf_count_items(p, guess->separator);
    bool clock_times = sheaf_profile_share(p, "^\\W*\\d\\d?:[0-5]\\d(\\D|$)") > 0.99;
    if (is_vector(p, &c)) {
        guess->role = SHEAF_ROLE_VECTOR;
        guess->length = c.usual_length;
    } else if (c.fractions * 2 > c.items && g_hash_table_size(c.ids) > 50) {
        sheaf_guess_note(guess,
                         "lists of amounts whose lengths differ, so neither ids nor a vector");
        guess->warns = true;
        return;
    } else {
        guess->role = SHEAF_ROLE_LIST;
        guess->weighted = c.items && c.weighted * 10 >= c.items * 9 && !clock_times;
        guess->length = c.longest > MOST_KEPT_ITEMS ? MOST_KEPT_ITEMS : 0;
        if (guess->weighted) sheaf_guess_note(guess, "its items are taken for id:weight");
    }
    mark_refused_cells(p, guess);
}

bool sheaf_guess_list(sheaf_profile *profile, sheaf_column_guess *guess) {
    sheaf_profile *p = profile;
    if (is_other_collection(p)) {
        g_autofree char *word = sheaf_profile_first_word(p);
        sheaf_guess_note(guess,
                         "cells such as %s are tuples, maps or lists of those; write them as [a, "
                         "b], or with weights as [a:0.5, b:2]",
                         word);
        guess->warns = true;
        return true;
    }
    if (!p->column->list && !is_bracketed(p)) {
        if (is_prose(p)) {
            guess->prose = true;
            guess->separator = " ";
            sheaf_guess_note(guess, "free text");
            return true;
        }
        guess->separator = separator_of(p);
        if (!guess->separator) return false;
    }
    guess_items(p, guess);
    return true;
}
