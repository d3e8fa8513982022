/* Guesses each column, and then settles what depends on several. */
#include "data/guess/guess.h"

#include <math.h>

#include "data/guess/decimal.h"
#include "data/guess/names.h"

enum { MOST_MISSING_WORDS = 12, LONGEST_MISSING_WORD = 40, MANY_IDS = 15 };

static bool could_be_leading_id(const sheaf_profile *p) {
    return !p->fractions && p->filled == p->rows && p->distinct >= MANY_IDS &&
           (!p->level_count || p->levels->number >= 0) && !sheaf_profile_is_unique(p);
}

/* Without a header, a narrow file that opens with two columns of recurring whole numbers is nearly
 * always users, items and a label, with perhaps a time. */
static bool is_interaction_log(const sheaf_sample *sample, const sheaf_profile *profiles) {
    enum { WIDEST = 5 };
    size_t first = sample->label == 0;
    guint width = sample->columns->len;
    if (!sample->options.columns || width < 3 || width > WIDEST || sample->label == 1) return false;
    for (size_t i = first + 2; i < width; i++)
        if (i != sample->label && profiles[i].level_count > MANY_IDS &&
            sheaf_profile_quantile(&profiles[i], 0.5) < 1e8)
            return false;
    return could_be_leading_id(&profiles[first]) && could_be_leading_id(&profiles[first + 1]);
}

static bool is_feature(const sheaf_column_guess *column) {
    return column->role != SHEAF_ROLE_LEFT_OUT && column->role != SHEAF_ROLE_WEIGHT;
}

static size_t count_features(const sheaf_guess *g) {
    size_t count = 0;
    for (guint i = 0; i < g->sample->columns->len; i++) count += is_feature(&g->columns[i]);
    return count;
}

static void use_prose_as_last_resort(sheaf_guess *g) {
    if (count_features(g)) return;
    for (guint i = 0; i < g->sample->columns->len; i++) {
        if (!g->columns[i].prose) continue;
        g->columns[i].role = SHEAF_ROLE_LIST;
        sheaf_guess_note(&g->columns[i], "free text, taken as a list of its words");
    }
}

/* The last feature stays, since a job needs one. */
static void find_leaks(sheaf_guess *g, const sheaf_profile *profiles) {
    size_t features = count_features(g);
    for (guint i = 0; i < g->sample->columns->len; i++) {
        if (!is_feature(&g->columns[i])) continue;
        sheaf_guess_leak(&profiles[i], &g->label, features == 1, &g->columns[i]);
        features -= !is_feature(&g->columns[i]);
    }
}

static void count_roles(sheaf_guess *g, const sheaf_profile *profiles) {
    for (guint i = 0; i < g->sample->columns->len; i++) {
        sheaf_column_guess *column = &g->columns[i];
        if (column->role == SHEAF_ROLE_WEIGHT && g->roles[SHEAF_ROLE_WEIGHT]) {
            column->role = SHEAF_ROLE_LEFT_OUT;
            sheaf_guess_note(column, "another column weights the rows already");
        }
        g->roles[column->role]++;
        bool has_ids = column->role == SHEAF_ROLE_CATEGORY || column->role == SHEAF_ROLE_LIST;
        g->many_ids += has_ids && profiles[i].distinct >= MANY_IDS;
    }
}

/* Lets the odd cells of amounts and times count as missing, as long as they are few. */
static void excuse_odd_cells(sheaf_guess *g, sheaf_profile *p) {
    for (size_t i = 0; i < p->distinct; i++) {
        sheaf_profile_value *value = &p->values[i];
        if (!value->refused) continue;
        bool listed = g_ptr_array_find_with_equal_func(g->missing, value->text, g_str_equal, NULL);
        bool fits =
            g->missing->len < MOST_MISSING_WORDS && strlen(value->text) <= LONGEST_MISSING_WORD;
        if (!listed && fits) g_ptr_array_add(g->missing, (char *)value->text);
        value->refused = !listed && !fits;
    }
}

static bool needs_decimal_mark(const sheaf_profile *p, char decimal) {
    for (size_t i = 0; i < p->distinct; i++)
        if (!isnan(p->values[i].number) && strpbrk(p->values[i].text, decimal == ',' ? ",." : ","))
            return true;
    return false;
}

/* Finds what a job has to say so that training takes the cells of the columns that it reads. */
static void settle_cells(sheaf_guess *g, sheaf_profile *profiles, char decimal) {
    const sheaf_sample *s = g->sample;
    g_autofree bool *refused = g_new0(bool, s->rows);
    for (guint i = 0; i < s->columns->len; i++) {
        sheaf_column_role role = g->columns[i].role;
        if (role == SHEAF_ROLE_LEFT_OUT && i != s->label) continue;
        if (role == SHEAF_ROLE_AMOUNT || role == SHEAF_ROLE_TIME) excuse_odd_cells(g, &profiles[i]);
        bool numbers = role == SHEAF_ROLE_AMOUNT || role == SHEAF_ROLE_WEIGHT || i == s->label;
        if (numbers && needs_decimal_mark(&profiles[i], decimal)) g->decimal = decimal;
        for (size_t row = 0; row < s->rows; row++)
            refused[row] |= sheaf_profile_row(&profiles[i], row)->refused;
    }
    g->bad_rows = s->bad_rows;
    for (size_t row = 0; row < s->rows; row++) g->bad_rows += refused[row];
}

/* The last rows must have labels of more than one value, or nothing could be measured on them. */
static void find_order(sheaf_guess *g) {
    const sheaf_sample *s = g->sample;
    bool varied = false;
    for (size_t row = s->rows - s->rows / 10; row + 1 < s->rows; row++)
        varied |= fabs(g->label.values[row] - g->label.values[row + 1]) > 0;
    for (guint i = 0; varied && i < s->columns->len && !g->ordered_by; i++)
        if (g->columns[i].in_order) g->ordered_by = sheaf_sample_at(s, i)->name;
}

static bool guess_all(sheaf_guess *g, sheaf_profile *profiles, char decimal, GError **error) {
    const sheaf_sample *s = g->sample;
    if (!sheaf_guess_label(&profiles[s->label], &g->label, error)) return false;
    size_t leading = is_interaction_log(s, profiles) ? 2 + (s->label == 0) : 0;
    for (guint i = 0; i < s->columns->len; i++)
        if (i != s->label) g->columns[i] = sheaf_guess_column(&profiles[i], &g->label, i < leading);
    use_prose_as_last_resort(g);
    find_leaks(g, profiles);
    sheaf_guess_tables(profiles, g->columns, s->columns->len);
    count_roles(g, profiles);
    settle_cells(g, profiles, decimal);
    find_order(g);
    return s->options.format || count_features(g) ||
           sheaf_refuse(error, "no column is left to learn from: each is a row id, a time or the "
                               "same in every row");
}

sheaf_guess *sheaf_guess_new(const sheaf_sample *sample, GError **error) {
    guint width = sample->columns->len;
    g_autoptr(sheaf_guess) g = g_new(sheaf_guess, 1);
    *g = (sheaf_guess){.sample = sample,
                       .columns = g_new0(sheaf_column_guess, width),
                       .missing = g_ptr_array_new()};
    char decimal = sheaf_guess_decimal(sample, &g->decimal_unsure);
    g_autofree sheaf_profile *profiles = g_new(sheaf_profile, width);
    for (guint i = 0; i < width; i++) profiles[i] = sheaf_profile_of(sample, i, decimal);
    bool guessed = guess_all(g, profiles, decimal, error);
    for (guint i = 0; i < width; i++) sheaf_profile_clear(&profiles[i]);
    return guessed ? g_steal_pointer(&g) : NULL;
}

void sheaf_guess_free(sheaf_guess *guess) {
    if (!guess) return;
    for (guint i = 0; i < guess->sample->columns->len; i++) g_free(guess->columns[i].note);
    sheaf_label_guess_clear(&guess->label);
    g_ptr_array_unref(guess->missing);
    g_free(guess->columns);
    g_free(guess);
}
