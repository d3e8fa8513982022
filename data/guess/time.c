/* Finds times, and which of their parts come round often enough to be learned. */
#include "data/cells/time.h"

#include <math.h>

#include "base/text.h"
#include "data/guess/column.h"
#include "data/guess/names.h"

enum { HOUR = 3600, DAY = SHEAF_SECONDS_IN_A_DAY };

/* Whether nearly all the numbers are times of 1985 to 2049, in units of which a second has `scale`.
 * In a column that is named as a time, 0 or -1 may stand for none. */
static bool in_epoch_range(const sheaf_profile *p, double scale, bool named) {
    return sheaf_profile_quantile(p, named ? 0.5 : 0.01) > 4.7e8 * scale &&
           sheaf_profile_quantile(p, 0.99) < 2.5e9 * scale;
}

static bool is_numeric(const sheaf_profile *p) {
    return p->words * 2 < p->filled;
}

/* Numbers like 20240131 and 2024013123 spell a date, and the second is in the epoch's range too. */
static bool spells_dates(const sheaf_profile *p) {
    return sheaf_profile_share(p, "^(19|20)\\d\\d(0[1-9]|1[0-2])[0-3]\\d(\\d\\d){0,3}$") > 0.99;
}

/* Moments that are far apart do not recur to the second, unless they are rounded. Ids do. */
static bool recurs_like_ids(const sheaf_profile *p) {
    double range = p->levels[p->level_count - 1].number - p->levels->number;
    size_t rounded = 0;
    for (size_t i = 0; i < p->level_count; i++) rounded += fmod(p->levels[i].number, 60) == 0;
    return p->filled >= 4 * p->level_count && range > DAY * (double)p->level_count &&
           rounded * 2 < p->level_count;
}

static bool holds_epoch_times(const sheaf_profile *p) {
    bool named_otherwise = sheaf_name_suggests(p->name, SHEAF_NAME_ID) ||
                           sheaf_name_suggests(p->name, SHEAF_NAME_AMOUNT);
    bool named = sheaf_name_suggests(p->name, SHEAF_NAME_TIME);
    bool in_range = in_epoch_range(p, 1, named) || in_epoch_range(p, 1e3, named) ||
                    (named && (in_epoch_range(p, 1e6, named) || in_epoch_range(p, 1e9, named)));
    return in_range && (named || !(named_otherwise || recurs_like_ids(p))) && !p->zero_padded &&
           !spells_dates(p);
}

static bool holds_unreadable_times(const sheaf_profile *p) {
    if (is_numeric(p)) return sheaf_name_suggests(p->name, SHEAF_NAME_TIME) && spells_dates(p);
    return sheaf_profile_share(p, "^(\\d{4}[-/.]\\d\\d?[-/.]\\d\\d?|\\d{8}T\\d+|"
                                  "\\d\\d?([-/.])(\\d\\d?|[A-Za-z]{3})\\2(\\d\\d){1,2}|"
                                  "(\\d\\d?|[A-Z][a-z]+) \\d\\d?, \\d{4})([T ]\\d|$)") > 0.9;
}

/* Gives each value's time, or NaN, and how many rows have one. */
static double *parse_times(const sheaf_profile *p, size_t *rows) {
    double *times = g_new(double, p->distinct);
    for (size_t i = 0; i < p->distinct; i++) {
        int64_t seconds = 0;
        bool read = sheaf_cell_time(sheaf_cell_of(p->values[i].text), &seconds) == SHEAF_NUMBER;
        times[i] = read ? (double)seconds : NAN;
        if (read) *rows += p->values[i].rows;
    }
    return times;
}

static void choose_parts(const sheaf_profile *p, const double *times, sheaf_column_guess *guess) {
    double first = INFINITY;
    double last = -INFINITY;
    unsigned hours = 0;
    unsigned weekdays = 0;
    size_t late = 0; /* rows that are older than one above them */
    for (size_t row = 0; row < p->rows; row++) {
        double time = times[p->codes[row]];
        if (!(time > 0)) continue;
        late += time < last - HOUR;
        first = MIN(first, time);
        last = MAX(last, time);
        hours |= 1U << (int64_t)time / HOUR % 24;
        weekdays |= 1U << (int64_t)time / DAY % 7;
    }
    guess->in_order = last > first && late * 100 <= p->rows;
    /* The top of a log shows only its share of the span. */
    double days = (last - first) / DAY / (guess->in_order ? p->share : 1);
    bool brief = last - first < DAY;
    guess->hour = (__builtin_popcount(hours) > 2 || brief) && days >= 0.9;
    guess->weekday = (__builtin_popcount(weekdays) > 1 || brief) && days >= 13;
    guess->month = days >= 700;
}

bool sheaf_guess_time(sheaf_profile *profile, sheaf_column_guess *guess) {
    sheaf_profile *p = profile;
    if (p->column->list) return false;
    bool likely = is_numeric(p) ? holds_epoch_times(p) : sheaf_profile_share(p, "^\\d{4}") > 0.9;
    size_t timed = 0;
    g_autofree double *times = likely ? parse_times(p, &timed) : NULL;
    if (!times || timed * 20 < p->filled * 19) {
        if (!holds_unreadable_times(p)) return false;
        sheaf_guess_note(guess,
                         "a time, which has to be ISO 8601, or a count since 1970, to be used");
        guess->warns = true;
        return true;
    }
    choose_parts(p, times, guess);
    if (!guess->hour && !guess->weekday && !guess->month) {
        sheaf_guess_note(guess, "a time, whose span is too short for hours or weekdays to recur");
        return true;
    }
    guess->role = SHEAF_ROLE_TIME;
    if (is_numeric(p) && !sheaf_name_suggests(p->name, SHEAF_NAME_TIME))
        sheaf_guess_note(guess, "it is taken for a time, by the size of its numbers");
    for (size_t i = 0; i < p->distinct; i++) {
        sheaf_profile_value *value = &p->values[i];
        value->refused = isnan(times[i]) && !value->missing;
        if (!value->refused || guess->warns) continue;
        g_autofree char *quoted = sheaf_text_quote(value->text, strlen(value->text));
        sheaf_guess_note(guess, "it is taken for a time, but has text such as %s", quoted);
        guess->warns = true;
    }
    return true;
}
