/* Tries a column as each kind in turn. */
#include "data/guess/column.h"

#include <math.h>

#include "data/guess/names.h"

enum { FEW_LEVELS = 10 };

void sheaf_guess_note(sheaf_column_guess *guess, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_free(guess->note);
    guess->note = g_strdup_vprintf(format, arguments);
    va_end(arguments);
}

static bool is_constant(const sheaf_profile *p) {
    bool one_number =
        p->level_count == 1 && p->filled == p->rows && !p->words && fabs(p->levels->number) < 1e15;
    return p->rows > 1 && (p->distinct == 1 || one_number);
}

/* The words among amounts are slips, or a few ways to say that there is none. */
static bool is_mostly_numbers(const sheaf_profile *p) {
    if (!p->level_count || p->column->list) return false;
    if (!p->words) return true;
    size_t different_words = 0;
    for (size_t i = 0; i < p->distinct; i++)
        different_words += !p->values[i].missing && isnan(p->values[i].number);
    return (p->level_count >= FEW_LEVELS || p->fractions) &&
           (p->words * 20 <= p->filled || (different_words <= 3 && p->level_count >= FEW_LEVELS));
}

static void guess_text(const sheaf_profile *p, sheaf_column_guess *guess) {
    static const char *const amount = "^[^\\w\\s]?-?\\d[\\d.,' ]*( ?[^\\d\\s]{1,6})?$";
    bool amounts = p->words && p->distinct > (size_t)5 * FEW_LEVELS &&
                   !sheaf_name_suggests(p->name, SHEAF_NAME_ID) &&
                   sheaf_profile_share(p, amount) > 0.9 && sheaf_profile_share(p, "[.,' ]") > 0.1;
    guess->role = amounts || sheaf_profile_is_unique(p) ? SHEAF_ROLE_LEFT_OUT : SHEAF_ROLE_CATEGORY;
    if (amounts) {
        g_autofree char *word = sheaf_profile_first_word(p);
        sheaf_guess_note(guess,
                         "it seems to hold amounts, but cells such as %s have a unit or another "
                         "decimal mark; save them as plain numbers",
                         word);
        guess->warns = true;
    } else if (guess->role == SHEAF_ROLE_LEFT_OUT) {
        sheaf_guess_note(guess, "a row id, or other text that differs in every row");
    }
}

static bool is_row_weight(const sheaf_profile *p) {
    return sheaf_name_suggests(p->name, SHEAF_NAME_ROW_WEIGHT) && p->filled == p->rows &&
           !p->words && p->levels->number >= 0;
}

sheaf_column_guess sheaf_guess_column(sheaf_profile *profile, const sheaf_label_guess *label,
                                      bool leads) {
    sheaf_profile *p = profile;
    sheaf_column_guess guess = {0};
    if (p->column->fault) {
        sheaf_guess_note(&guess, "%s", p->column->fault);
    } else if (!p->filled || is_constant(p)) {
        sheaf_guess_note(&guess, "%s in every row%s", p->filled ? "the same" : "empty",
                         p->share < 1 ? " that was read" : "");
    } else if (is_row_weight(p)) {
        guess.role = SHEAF_ROLE_WEIGHT;
        sheaf_guess_note(&guess, "by its name it weights the rows, so it is no feature");
        guess.warns = true;
    } else if (sheaf_guess_time(p, &guess) || sheaf_guess_list(p, &guess)) {
        return guess;
    } else if (!is_mostly_numbers(p)) {
        guess_text(p, &guess);
    } else if (!sheaf_guess_ids(p, label, leads, &guess)) {
        sheaf_guess_amount(p, label, &guess);
    }
    return guess;
}
