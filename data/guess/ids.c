/* Tells ids from amounts in a column of numbers: by name, by spelling, and by how values recur. */
#include <math.h>

#include "data/guess/column.h"
#include "data/guess/names.h"

enum { MANY_LEVELS = 100 };
static const double LARGEST_EXACT = 1e15;

static double range_of(const sheaf_profile *p) {
    return p->levels[p->level_count - 1].number - p->levels->number;
}

/* The values fill at least half of their range. */
static bool is_dense(const sheaf_profile *p) {
    return range_of(p) < 2.0 * (double)p->level_count;
}

static bool recurs(const sheaf_profile *p) {
    return p->filled >= 3 * p->level_count;
}

static bool ascends(const sheaf_profile *p) {
    for (size_t row = 1; row < p->rows; row++)
        if (!(sheaf_profile_row(p, row)->number > sheaf_profile_row(p, row - 1)->number))
            return false;
    return true;
}

/* An amount is about as common as its neighbours, unless it is round. Some ids are far more
 * popular than theirs. The square root of a count varies by 0.5 by chance. */
static bool has_popular_values(const sheaf_profile *p) {
    size_t peaks = 0;
    for (size_t i = 1; i + 1 < p->level_count; i++) {
        const sheaf_level *level = &p->levels[i];
        double beside = MAX(level[-1].rows, level[1].rows);
        peaks += fmod(level->number, 5) != 0 && level->rows > 1.5 * beside &&
                 sqrt(level->rows) > sqrt(beside) + 2;
    }
    return peaks >= 5 && peaks * 200 >= p->level_count;
}

/* Amounts this far apart would not come again exactly, unless they were rounded. */
static bool recurs_far_apart(const sheaf_profile *p) {
    size_t far = 0;
    for (size_t i = 1; i < p->level_count; i++) {
        const sheaf_level *level = &p->levels[i];
        double gap = level->number - level[-1].number;
        far += level->rows > 1 && gap > 20 && fmod(gap, 5) != 0;
    }
    return p->level_count >= 10 && far * 3 > p->level_count;
}

static int commonest_first(const void *x, const void *y) {
    const sheaf_level *a = x;
    const sheaf_level *b = y;
    return (a->rows < b->rows) - (a->rows > b->rows);
}

/* The commonest values are all round, as hours, months and gigabytes are. */
static bool is_heaped(const sheaf_profile *p) {
    enum { COMMONEST = 5 };
    static const double units[] = {5, 6, 8};
    g_autofree sheaf_level *levels = g_memdup2(p->levels, p->level_count * sizeof *levels);
    qsort(levels, p->level_count, sizeof *levels, commonest_first);
    for (size_t u = 0; u < G_N_ELEMENTS(units) && p->level_count >= COMMONEST; u++) {
        int round = 0;
        while (round < COMMONEST && fmod(levels[round].number, units[u]) == 0) round++;
        if (round == COMMONEST) return true;
    }
    return false;
}

/* Each tenth of the range has about a tenth of the rows. Amounts crowd somewhere. */
static bool is_even(const sheaf_profile *p) {
    for (int tenth = 1; tenth < 10; tenth++) {
        double place = (sheaf_profile_quantile(p, tenth / 10.0) - p->levels->number) / range_of(p);
        if (fabs(place - tenth / 10.0) > 0.06) return false;
    }
    return true;
}

/* How the mean label moves from value to value. */
typedef struct {
    bool jumps;  /* between neighbours, by more than chance, and nearly as far as between any two */
    bool trends; /* over the column's range, so that the order of the values means something */
} label_pattern;

static bool has_trend(const sheaf_profile *p, const double *sums, double variance) {
    enum { PARTS = 4 };
    double rows[PARTS] = {0};
    double totals[PARTS] = {0};
    double spread = 0;
    for (size_t i = 0; i < p->level_count; i++) {
        rows[i * PARTS / p->level_count] += p->levels[i].rows;
        totals[i * PARTS / p->level_count] += sums[i];
        spread += sums[i] * sums[i];
    }
    /* The rows of one id are alike, so chance is judged by whole values, where that says more. */
    double chance = MAX(variance, spread / (double)p->filled);
    double between = 0;
    for (int part = 0; part < PARTS; part++)
        between += totals[part] * totals[part] / MAX(rows[part], 1);
    return between > 20 * chance;
}

static label_pattern pattern_of(const sheaf_profile *p, const sheaf_label_guess *label) {
    g_autofree double *sums = g_new0(double, p->level_count);
    for (size_t row = 0; row < p->rows; row++) {
        double number = sheaf_profile_row(p, row)->number;
        if (!isnan(number) && !isnan(label->values[row]))
            sums[sheaf_profile_level(p, number)] += label->values[row] - label->mean;
    }
    double variance = label->deviation * label->deviation;
    double pairs = (double)p->level_count - 1;
    double neighbours = 0;
    double any = 0;
    for (size_t i = 1; i < p->level_count; i++) {
        double a = sums[i - 1] / p->levels[i - 1].rows;
        double b = sums[i] / p->levels[i].rows;
        double chance = variance * (1 / p->levels[i - 1].rows + 1 / p->levels[i].rows) * pairs;
        neighbours += (a - b) * (a - b) / chance;
        any += (a * a + b * b) / chance;
    }
    return (label_pattern){.jumps = neighbours > 1.1 + 8 / sqrt(pairs) &&
                                    neighbours - 1 > 0.6 * (any - 1),
                           .trends = has_trend(p, sums, variance)};
}

/* Gives NULL if nothing in the values speaks for ids. */
static const char *evidence_in_values(const sheaf_profile *p, label_pattern pattern) {
    bool many = p->level_count >= MANY_LEVELS;
    if (is_heaped(p) || (pattern.trends && sheaf_profile_quantile(p, 0.5) == 0)) return NULL;
    if (has_popular_values(p)) return "some values are far commoner than their neighbours";
    if (recurs_far_apart(p)) return "its values lie far apart, and yet recur";
    if (!recurs(p)) return NULL;
    if (pattern.jumps && p->level_count >= 10 && (many || is_dense(p)))
        return "neighbouring values have unrelated labels";
    if (many && is_dense(p) && is_even(p) && !pattern.trends)
        return "its values fill their range evenly, and their order says nothing of the label";
    return NULL;
}

static bool is_spelled_as_id(const sheaf_profile *p) {
    const sheaf_sample_column *c = p->column;
    bool named_amount = sheaf_name_suggests(p->name, SHEAF_NAME_AMOUNT);
    return p->zero_padded * 100 > p->filled ||
           (!named_amount && (fabs(sheaf_profile_quantile(p, 0.5)) > LARGEST_EXACT ||
                              (c->declared && c->kind == SHEAF_DECLARED_TEXT)));
}

bool sheaf_guess_ids(const sheaf_profile *profile, const sheaf_label_guess *label, bool leads,
                     sheaf_column_guess *guess) {
    const sheaf_profile *p = profile;
    if (p->fractions) return false;
    bool named_amount = sheaf_name_suggests(p->name, SHEAF_NAME_AMOUNT);
    bool certain = sheaf_name_suggests(p->name, SHEAF_NAME_ID) || is_spelled_as_id(p);
    if (sheaf_profile_is_unique(p)) {
        if (!certain && (named_amount || !(is_dense(p) || ascends(p)))) return false;
        sheaf_guess_note(guess, "a row id, since it differs in every row");
        return true;
    }
    if (certain || (!named_amount && sheaf_name_suggests(p->name, SHEAF_NAME_KIND))) {
        guess->role = SHEAF_ROLE_CATEGORY;
        return true;
    }
    if (named_amount || p->level_count < 3 || p->levels->number < -1) return false;
    label_pattern pattern = pattern_of(p, label);
    const char *evidence = evidence_in_values(p, pattern);
    if (!evidence && !leads) {
        if (p->level_count >= MANY_LEVELS && recurs(p) && is_dense(p) && !pattern.trends &&
            p->levels->rows < 0.1 * (double)p->rows)
            sheaf_guess_note(guess, "it is taken for an amount; if these whole numbers are ids, "
                                    "make it a category");
        return false;
    }
    if (!leads && pattern.trends && !pattern.jumps && p->level_count < MANY_LEVELS) {
        sheaf_guess_note(guess,
                         "it is taken for an amount, since the label follows its size, "
                         "though %s",
                         evidence);
        return false;
    }
    guess->role = SHEAF_ROLE_CATEGORY;
    sheaf_guess_note(guess, "it is taken for ids, since %s",
                     evidence ?: "the file seems to be a log of users and items");
    return true;
}
