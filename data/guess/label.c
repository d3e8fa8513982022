/* Which loss a label asks for, and which of its values is the positive one. */
#include <math.h>

#include "base/text.h"
#include "data/cells/number.h"
#include "data/guess/guess.h"

enum { MOST_CLASSES = 3 }; /* that are told apart */

typedef struct {
    char *texts[MOST_CLASSES];
    size_t counts[MOST_CLASSES];
    double numbers[MOST_CLASSES];
    int count;
    bool numeric;   /* all are numbers */
    size_t unknown; /* rows whose label is none of bce's as it stands */
} classes;

static void classes_clear(classes *c) {
    for (int i = 0; i < c->count; i++) g_free(c->texts[i]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(classes, classes_clear)

/* Gives the cell's number, or NaN. */
static double note(classes *c, sheaf_cell cell) {
    double y = 0;
    sheaf_number_kind kind =
        sheaf_cell_truth(cell, &y) ? SHEAF_NUMBER : sheaf_cell_number(cell, &y, &(char){0});
    if (!cell.length || (kind == SHEAF_MISSING && c->numeric)) return NAN;
    c->numeric &= kind == SHEAF_NUMBER;
    c->unknown += kind != SHEAF_NUMBER || (y != 0 && fabs(y) != 1);
    int i = 0;
    while (i < c->count && !sheaf_cell_says(cell, c->texts[i]) &&
           !(c->numeric && y == c->numbers[i]))
        i++;
    if (i == MOST_CLASSES) return y;
    if (i == c->count) c->texts[c->count++] = g_strndup(cell.text, cell.length);
    c->numbers[i] = y;
    c->counts[i]++;
    return y;
}

static bool refuse_classes(const classes *c, const char *name, GError **error) {
    g_autoptr(GString) seen = g_string_new(NULL);
    for (int i = 0; i < c->count; i++) {
        g_autofree char *quoted = sheaf_text_quote(c->texts[i], strlen(c->texts[i]));
        g_string_append_printf(seen, "%s%s", i ? ", " : "", quoted);
    }
    return sheaf_refuse(
        error, "the label, column \"%s\", must have numbers or two classes, but has %s%s", name,
        c->count < 2 ? (c->count ? "only " : "no value") : "more, such as ", seen->str);
}

static void measure(sheaf_label_guess *guess, size_t rows) {
    double count = 0;
    double squares = 0;
    for (size_t row = 0; row < rows; row++) {
        if (isnan(guess->values[row])) continue;
        double gap = guess->values[row] - guess->mean;
        guess->mean += gap / ++count;
        squares += gap * (guess->values[row] - guess->mean);
    }
    guess->deviation = sqrt(squares / MAX(count, 1));
    for (size_t row = 0; row < rows; row++)
        if (isnan(guess->values[row])) guess->values[row] = guess->mean;
}

/* Of two numbers the larger is positive, and of two words the rarer. */
bool sheaf_guess_label(const sheaf_sample *sample, sheaf_label_guess *guess, GError **error) {
    g_auto(classes) c = {.numeric = true};
    g_autoptr(GString) scratch = g_string_new(NULL);
    *guess = (sheaf_label_guess){.values = g_new(double, sample->rows)};
    for (size_t row = 0; row < sample->rows; row++)
        guess->values[row] =
            note(&c, sheaf_cell_plain(sheaf_sample_cell(sample, row, sample->label), scratch));
    /* A lone other value is a slip or a total, which training will point out. */
    bool stray = c.unknown == 1 && c.count == MOST_CLASSES && sample->rows >= SHEAF_FEWEST_ROWS;
    if (!c.count || (!c.numeric && c.count != 2 && !stray))
        return refuse_classes(&c, sample->names->pdata[sample->label], error);
    guess->binary = c.count == 2 || (!c.unknown && c.count == 1) || stray;
    if (c.count == 2 && c.unknown)
        guess->positive =
            g_strdup(c.texts[c.numeric ? c.numbers[1] > c.numbers[0] : c.counts[1] <= c.counts[0]]);
    for (size_t row = 0; guess->positive && row < sample->rows; row++)
        guess->values[row] =
            sheaf_cell_says(sheaf_sample_cell(sample, row, sample->label), guess->positive);
    measure(guess, sample->rows);
    return true;
}

void sheaf_label_guess_clear(sheaf_label_guess *guess) {
    g_free(guess->positive);
    g_free(guess->values);
}
