/* How an amount has to reach a model so that it trains well: its transform, and its buckets. */
#include <math.h>

#include "data/guess/column.h"

enum { ROWS_FOR_A_BUCKET = 100, FEWEST_BUCKETS = 4, MOST_BUCKETS = 32 };

/* Standardizing would squeeze most of such a column into a sliver. */
static bool is_long_tailed(const sheaf_profile *p) {
    double most = MAX(p->levels[p->level_count - 1].number, -p->levels->number);
    double usual = MAX(sheaf_profile_quantile(p, 0.75), -sheaf_profile_quantile(p, 0.25));
    return most > 20 * MAX(usual, 1);
}

/* The share of the labels' variance that the buckets explain beyond a straight line, less what
 * chance could. The last bucket is that of missing amounts, which the line takes for the mean. */
static double gain_of_buckets(const sheaf_profile *p, const sheaf_label_guess *label, bool logs,
                              size_t buckets) {
    g_autofree double *ranks = sheaf_profile_ranks(p);
    double rows[MOST_BUCKETS + 1] = {0};
    double sums[MOST_BUCKETS + 1] = {0};
    struct {
        double n, x, xx, xy, y;
    } line = {0};
    double middle = sheaf_profile_quantile(p, 0.5);
    for (size_t row = 0; row < p->rows; row++) {
        double x = sheaf_profile_row(p, row)->number;
        double y = (label->values[row] - label->mean) / label->deviation;
        if (isnan(y)) continue;
        size_t bucket = isnan(x) ? buckets : (size_t)ranks[row] * buckets / p->rows;
        rows[bucket]++;
        sums[bucket] += y;
        if (isnan(x)) continue;
        x = logs ? copysign(log1p(fabs(x)), x) : x - middle;
        line.n++;
        line.x += x;
        line.xx += x * x;
        line.xy += x * y;
        line.y += y;
    }
    double covariance = line.xy - line.x * line.y / line.n;
    double gain = -covariance * covariance / (line.xx - line.x * line.x / line.n);
    double used = 0;
    for (size_t i = 0; i <= buckets; i++) {
        gain += sums[i] * sums[i] / MAX(rows[i], 1);
        used += rows[i] > 0;
    }
    return (gain - used - 3 * sqrt(2 * used)) / (double)p->rows;
}

void sheaf_guess_amount(sheaf_profile *profile, const sheaf_label_guess *label,
                        sheaf_column_guess *guess) {
    sheaf_profile *p = profile;
    guess->role = SHEAF_ROLE_AMOUNT;
    guess->log1p = is_long_tailed(p);
    size_t buckets = MIN(p->rows / ROWS_FOR_A_BUCKET, MOST_BUCKETS);
    if (buckets >= FEWEST_BUCKETS && gain_of_buckets(p, label, guess->log1p, buckets) > 0.001)
        guess->buckets = (int)buckets;
    if (!p->words) return;
    for (size_t i = 0; i < p->distinct; i++)
        p->values[i].refused = !p->values[i].missing && isnan(p->values[i].number);
    g_autofree char *word = sheaf_profile_first_word(p);
    sheaf_guess_note(guess, "it is taken for an amount, but has text such as %s in %zu of %zu rows",
                     word, p->words, p->rows);
    guess->warns = true;
}
