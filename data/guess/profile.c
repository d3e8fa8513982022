#include "data/guess/profile.h"

#include <float.h>
#include <math.h>

#include "base/text.h"
#include "data/cells/number.h"

static int by_number(const void *x, const void *y) {
    const sheaf_level *a = x;
    const sheaf_level *b = y;
    return (a->number > b->number) - (a->number < b->number);
}

/* Texts such as 7 and 7.0 are one level. */
static void merge_levels(sheaf_profile *p) {
    qsort(p->levels, p->level_count, sizeof *p->levels, by_number);
    size_t kept = 0;
    for (size_t i = 0; i < p->level_count; i++) {
        if (kept && p->levels[kept - 1].number == p->levels[i].number)
            p->levels[kept - 1].rows += p->levels[i].rows;
        else
            p->levels[kept++] = p->levels[i];
    }
    p->level_count = kept;
}

static void parse_value(sheaf_profile *p, sheaf_profile_value *value, char decimal) {
    sheaf_number_kind kind =
        sheaf_cell_number_with_mark(sheaf_cell_of(value->text), decimal, &value->number);
    value->missing = kind == SHEAF_MISSING;
    if (kind != SHEAF_NUMBER || fabs(value->number) > FLT_MAX) value->number = NAN;
    if (value->missing) return;
    p->filled += value->rows;
    if (isnan(value->number)) {
        p->words += value->rows;
        return;
    }
    if (value->number != floor(value->number)) p->fractions += value->rows;
    if (value->text[0] == '0' && g_ascii_isdigit(value->text[1])) p->zero_padded += value->rows;
    p->levels[p->level_count++] = (sheaf_level){value->number, (double)value->rows};
}

sheaf_profile sheaf_profile_of(const sheaf_sample *sample, size_t column, char decimal) {
    const sheaf_sample_column *c = sheaf_sample_at(sample, column);
    sheaf_profile p = {.column = c,
                       .name = sample->options.columns ? "" : c->name,
                       .rows = c->codes->len,
                       .share = (double)sample->rows / sample->total_rows,
                       .codes = (const guint32 *)c->codes->data,
                       .values = g_new0(sheaf_profile_value, c->texts->len + 1),
                       .distinct = c->texts->len,
                       .levels = g_new(sheaf_level, c->texts->len + 1)};
    for (size_t row = 0; row < p.rows; row++) p.values[p.codes[row]].rows++;
    for (size_t i = 0; i < p.distinct; i++) {
        p.values[i].text = c->texts->pdata[i];
        parse_value(&p, &p.values[i], decimal);
    }
    merge_levels(&p);
    return p;
}

void sheaf_profile_clear(sheaf_profile *profile) {
    g_clear_pointer(&profile->values, g_free);
    g_clear_pointer(&profile->levels, g_free);
}

size_t sheaf_profile_level(const sheaf_profile *profile, double number) {
    const sheaf_level *level = bsearch(&(sheaf_level){.number = number}, profile->levels,
                                       profile->level_count, sizeof *level, by_number);
    return (size_t)(level - profile->levels);
}

double sheaf_profile_quantile(const sheaf_profile *profile, double share) {
    double left = share * (double)(profile->filled - profile->words);
    size_t i = 0;
    while (i + 1 < profile->level_count && left > profile->levels[i].rows)
        left -= profile->levels[i++].rows;
    return profile->levels[i].number;
}

double *sheaf_profile_ranks(const sheaf_profile *profile) {
    const sheaf_profile *p = profile;
    double absent = (double)(p->rows - p->filled + p->words);
    g_autofree double *of_level = g_new(double, p->level_count + 1);
    double below = absent;
    for (size_t i = 0; i < p->level_count; below += p->levels[i++].rows)
        of_level[i] = below + floor(p->levels[i].rows / 2);
    double *ranks = g_new(double, p->rows);
    for (size_t row = 0; row < p->rows; row++) {
        double number = sheaf_profile_row(p, row)->number;
        ranks[row] = isnan(number) ? floor(absent / 2) : of_level[sheaf_profile_level(p, number)];
    }
    return ranks;
}

double sheaf_profile_share(const sheaf_profile *profile, const char *pattern) {
    enum { ROWS_TRIED = 500 };
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
    double tried = 0;
    double matching = 0;
    for (size_t row = 0, filled = 0; row < profile->rows; row++) {
        const sheaf_profile_value *value = sheaf_profile_row(profile, row);
        if (value->missing || filled++ % (profile->filled / ROWS_TRIED + 1)) continue;
        tried++;
        matching += g_regex_match(regex, value->text, 0, NULL);
    }
    return matching / MAX(tried, 1);
}

bool sheaf_profile_is_unique(const sheaf_profile *profile) {
    size_t lone = 0;
    for (size_t i = 0; i < profile->distinct; i++)
        lone += profile->values[i].rows == 1 && !profile->values[i].missing;
    /* The smaller a sample's share, the less of an id's recurrence shows in it. */
    return profile->filled >= SHEAF_FEWEST_ROWS &&
           (double)lone >= (1 - 0.04 * profile->share) * (double)profile->filled;
}

char *sheaf_profile_first_word(const sheaf_profile *profile) {
    const sheaf_profile_value *value = profile->values;
    while (value->missing || !isnan(value->number)) value++;
    return sheaf_text_quote(value->text, strlen(value->text));
}
