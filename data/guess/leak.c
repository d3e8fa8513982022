/* Finds a column that gives the label away, because one of the two follows from the other.
 *
 * Rows are sorted by one of them. If the other follows from it, neighbouring rows then agree in the
 * other too, whatever the rule is: a threshold, a table, or any smooth function. */
#include <math.h>

#include "data/guess/column.h"
#include "data/guess/names.h"

/* A column or the label, as a whole number up to the count of rows for each row, or NaN to pass the
 * row over. */
typedef struct {
    const double *values;
    bool ordered; /* the values are ranks. Otherwise they are only equal or not */
    size_t distinct;
} variable;

enum { FEWEST_DISAGREEMENTS = 12, MOST_BANDS = 50 };

static double disagreement(variable v, guint32 a, guint32 b) {
    double gap = v.values[a] - v.values[b];
    return v.ordered && v.distinct > 2 ? gap * gap : gap != 0;
}

/* The rows that have a value, from the least up. Equal ones are shuffled, since a file's own order
 * often follows the label. */
static GArray *rows_in_order(const double *values, size_t rows, GRand *random) {
    g_autofree guint32 *shuffled = g_new0(guint32, rows + 1);
    g_autofree guint32 *starts = g_new0(guint32, rows + 2);
    guint32 count = 0;
    for (guint32 row = 0; row < rows; row++) {
        if (isnan(values[row])) continue;
        guint32 place = g_rand_int(random) % (count + 1);
        shuffled[count++] = shuffled[place];
        shuffled[place] = row;
        starts[(size_t)values[row] + 1]++;
    }
    for (size_t value = 1; value <= rows; value++) starts[value] += starts[value - 1];
    GArray *order = g_array_set_size(g_array_new(false, false, sizeof(guint32)), count);
    for (guint32 i = 0; i < count; i++)
        g_array_index(order, guint32, starts[(size_t)values[shuffled[i]]]++) = shuffled[i];
    return order;
}

/* How much neighbours by `cause` disagree in `effect`, as a share of what any two rows do. It is 1
 * where there are too few rows to tell. */
static double unexplained(variable cause, variable effect, size_t rows) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GArray) order = rows_in_order(cause.values, rows, random);
    g_autofree guint32 *paired = g_new(guint32, order->len + 1);
    size_t pairs = 0;
    size_t crossings = 0;
    double near = 0;
    double crossing = 0; /* the part of `near` from one value of the cause to the next */
    for (guint i = 1; i < order->len; i++) {
        guint32 a = g_array_index(order, guint32, i - 1);
        guint32 b = g_array_index(order, guint32, i);
        bool crosses = cause.values[a] != cause.values[b];
        if ((crosses && !cause.ordered) || isnan(effect.values[a] + effect.values[b])) continue;
        paired[pairs++] = b;
        near += disagreement(effect, a, b);
        crossings += crosses;
        if (crosses) crossing += disagreement(effect, a, b);
    }
    double any = 0;
    size_t unequal = 0;

    for (size_t i = 0; i < pairs; i++) {
        double gap = disagreement(effect, paired[i], paired[g_rand_int(random) % pairs]);
        any += gap;
        unequal += gap > 0;
    }
    if (unequal < FEWEST_DISAGREEMENTS || pairs * 2 < rows) return 1;
    /* Where values recur, those that agree among themselves are enough. A threshold may always
     * cost one disagreement. */
    double excused = crossings * 4 < pairs ? crossing : MIN(crossing, effect.distinct == 2);
    return (near - excused) / any;
}

static double *codes_of(const sheaf_profile *p) {
    double *codes = g_new(double, p->rows);
    for (size_t row = 0; row < p->rows; row++) codes[row] = p->codes[row];
    return codes;
}

static double unexplained_by_absence(const sheaf_profile *p, variable label) {
    if (p->filled == p->rows) return 1;
    g_autofree double *absent = g_new(double, p->rows);
    for (size_t row = 0; row < p->rows; row++) absent[row] = sheaf_profile_row(p, row)->missing;
    return unexplained((variable){.values = absent, .distinct = 2}, label, p->rows);
}

/* Whether the column has its usual value in every negative row, and another in many positive ones,
 * as what happens after a click does. */
static bool follows_positives(const sheaf_profile *p, const sheaf_label_guess *label) {
    guint32 usual = G_MAXUINT32;
    double others = 0;
    for (size_t row = 0; row < p->rows; row++) {
        if (label->values[row] != 0) continue;
        if (usual != G_MAXUINT32 && p->codes[row] != usual) return false;
        usual = p->codes[row];
    }
    for (size_t row = 0; row < p->rows; row++)
        others += label->values[row] == 1 && p->codes[row] != usual;
    return others >= SHEAF_FEWEST_ROWS && pow(label->mean, others) < 1e-9;
}

static void leave_out(const sheaf_profile *p, sheaf_column_guess *guess) {
    bool weights = guess->role == SHEAF_ROLE_AMOUNT && p->filled == p->rows && !p->words &&
                   p->levels->number > 0 && p->level_count == 2 &&
                   sheaf_name_suggests(p->name, SHEAF_NAME_WEIGHT);
    guess->role = weights ? SHEAF_ROLE_WEIGHT : SHEAF_ROLE_LEFT_OUT;
}

void sheaf_guess_leak(const sheaf_profile *profile, const sheaf_label_guess *label, bool must_stay,
                      sheaf_column_guess *guess) {
    const sheaf_profile *p = profile;
    bool ordered = guess->role == SHEAF_ROLE_AMOUNT;
    g_autofree double *values = ordered ? sheaf_profile_ranks(p) : codes_of(p);
    variable x = {.values = values, .ordered = ordered, .distinct = p->distinct};
    variable y = {.values = label->ranks, .ordered = true, .distinct = label->binary ? 2 : p->rows};
    /* An honest column can say most of an amount, but hardly all of it. */
    double exact = label->binary ? 0.01 : 2e-4;
    double forward = unexplained(x, y, p->rows);
    const char *how = NULL;
    if (unexplained_by_absence(p, y) <= exact)
        how = "whether it is empty gives the label away";
    else if (forward <= exact)
        how = "it gives the label away, which follows from it alone";
    else if (unexplained(y, x, p->rows) <= (p->distinct <= MOST_BANDS ? 0.002 : 2e-4))
        how = "it gives the label away, since it follows from the label";

    /* Ids that each have one label are still what a model of them learns from. */
    bool ids =
        guess->role == SHEAF_ROLE_CATEGORY && p->distinct > MOST_BANDS && p->filled == p->rows;
    const char *advice = "leave it out unless it is known before the label is";
    if (how && !must_stay && !ids) {
        leave_out(p, guess);
        sheaf_guess_note(guess, "%s", how);
    } else if (how) {
        sheaf_guess_note(guess, "%s; %s", how, advice);
    } else if (forward <= 5 * exact) {
        sheaf_guess_note(guess, "it alone nearly decides the label; %s", advice);
    } else if (label->binary && follows_positives(p, label)) {
        sheaf_guess_note(guess, "it varies only where the label is 1; %s", advice);
    } else {
        return;
    }
    guess->warns = true;
}
