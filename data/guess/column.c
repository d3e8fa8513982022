/* Tells numbers from ids, lists from plain text, and both from columns that teach nothing. */
#include <math.h>

#include "data/cells/key.h"
#include "data/cells/number.h"
#include "data/guess/guess.h"

enum { MANY_VALUES = 200 };

/* One number that a column holds, with the labels of its rows. */
typedef struct {
    double x, rows, labels;
} level;

typedef struct {
    const sheaf_sample *sample;
    size_t column;
    const char *name; /* empty if it was made up */
    size_t filled, words, fractions, padded, distinct;
    GArray *levels; /* in order */
} profile;

static gint by_hash(gconstpointer x, gconstpointer y) {
    uint64_t a = *(const uint64_t *)x;
    uint64_t b = *(const uint64_t *)y;
    return (a > b) - (a < b);
}

static size_t count_distinct(GArray *hashes) {
    g_array_sort(hashes, by_hash);
    size_t distinct = 0;
    for (guint i = 0; i < hashes->len; i++)
        distinct +=
            !i || g_array_index(hashes, uint64_t, i) != g_array_index(hashes, uint64_t, i - 1);
    return distinct;
}

static gint by_number(gconstpointer x, gconstpointer y) {
    return (((const level *)x)->x > ((const level *)y)->x) -
           (((const level *)x)->x < ((const level *)y)->x);
}

static void merge_levels(GArray *levels) {
    g_array_sort(levels, by_number);
    level *all = (void *)levels->data;
    guint kept = 0;
    for (guint i = 0; i < levels->len; i++) {
        bool again = kept && all[kept - 1].x == all[i].x;
        if (again)
            all[kept - 1] =
                (level){all[i].x, all[kept - 1].rows + 1, all[kept - 1].labels + all[i].labels};
        if (!again) all[kept++] = all[i];
    }
    g_array_set_size(levels, kept);
}

static void take_profile(profile *p, const sheaf_label_guess *label) {
    g_autoptr(GArray) keys = g_array_new(false, false, sizeof(uint64_t));
    for (size_t row = 0; row < p->sample->rows; row++) {
        sheaf_cell cell = sheaf_sample_cell(p->sample, row, p->column);
        level one = {0, 1, label->values[row] - label->mean};
        char mark = 0;
        sheaf_number_kind kind = sheaf_cell_number(cell, &one.x, &mark);
        g_array_append_vals(keys, &(uint64_t){sheaf_cell_key(cell, 0)}, 1);
        if (kind == SHEAF_MISSING) continue;
        bool word = kind == SHEAF_NOT_A_NUMBER || (mark == ',' && *p->sample->delimiter != ';') ||
                    fabs(one.x) > 1e38;
        p->filled++;
        p->words += word;
        if (word) continue;
        p->fractions += one.x != floor(one.x);
        p->padded += cell.length > 1 && *cell.text == '0' && g_ascii_isdigit(cell.text[1]);
        g_array_append_val(p->levels, one);
    }
    p->distinct = count_distinct(keys);
    merge_levels(p->levels);
}

static bool matches(const char *pattern, const char *text) {
    return g_regex_match_simple(pattern, text, 0, 0);
}

static bool has_id_name(const profile *p) {
    return matches("(?i:(^|[^a-z])(ids?|key|code|uid|sku|zip|hash))$|[a-z]I[dD]$|"
                   "^(?i:user|item|movie|product|ad|site|app|shop|customer|brand|category|campaign)"
                   "(?i:id)?$|^C[0-9]+$",
                   p->name);
}

static bool is_unique(const profile *p) {
    return p->sample->rows >= SHEAF_FEWEST_ROWS &&
           (double)p->distinct >= 0.98 * (double)p->sample->rows;
}

/* Bars and carets hardly occur but in lists. Any other mark must leave far fewer different pieces
 * than there were different cells. */
static bool is_list(const profile *p, char mark) {
    size_t marked = 0;
    for (size_t row = 0; row < p->sample->rows; row++) {
        sheaf_cell cell = sheaf_sample_cell(p->sample, row, p->column);
        marked += memchr(cell.text, mark, cell.length) != NULL;
    }
    if (strchr("|^", mark) || marked * 5 <= p->filled)
        return marked * 50 > p->filled && strchr("|^", mark);
    g_autoptr(GArray) items = g_array_new(false, false, sizeof(uint64_t));
    for (size_t row = 0; row < p->sample->rows; row++) {
        sheaf_cell cell = sheaf_sample_cell(p->sample, row, p->column);
        for (const char *at = cell.text, *end = at + cell.length, *stop; at < end; at = stop + 1) {
            stop = memchr(at, mark, (size_t)(end - at)) ?: end;
            g_array_append_vals(items, &(uint64_t){sheaf_cell_key(sheaf_cell_trim(at, stop), 0)},
                                1);
        }
    }
    return count_distinct(items) * 2 < p->distinct;
}

static sheaf_column_guess left_out(const char *reason) {
    return (sheaf_column_guess){.kind = SHEAF_LEFT_OUT, .reason = reason};
}

#define A_TIME "a time, whose values will not come again"
#define A_ROW_ID "a row id, or other text that differs in every row"

static sheaf_column_guess guess_text(const profile *p) {
    static const char *const marks[] = {"|", "^", ";", ",", " "};
    sheaf_cell middle = sheaf_sample_cell(p->sample, p->sample->rows / 2, p->column);
    g_autofree char *example = g_strndup(middle.text, middle.length);
    if (matches(
            "^([0-9]{4}[-/][0-9]{2}[-/][0-9]{2}|[0-9]{1,2}[./][0-9]{1,2}[./][0-9]{4})([T ][0-9]|$)",
            example))
        return left_out(A_TIME);
    if (matches("^-?(\\p{Sc} ?[0-9][0-9.,]*|[0-9][0-9.,]* "
                "?[%\\p{Sc}]|[0-9]{1,3}(,[0-9]{3})+[.][0-9]+)$",
                example))
        return (sheaf_column_guess){
            .reason = "amounts with a unit or separators; save them as plain numbers",
            .warns = true};
    for (size_t i = 0; i < G_N_ELEMENTS(marks); i++)
        if (is_list(p, *marks[i]))
            return (sheaf_column_guess){.kind = SHEAF_LIST, .separator = marks[i]};
    return is_unique(p) ? left_out(A_ROW_ID) : (sheaf_column_guess){.kind = SHEAF_CATEGORICAL};
}

/* Neighbouring amounts have like labels, and neighbouring ids do not. This compares the gaps
 * between neighbours' mean labels with chance, and with the gaps between any two. */
static bool jumps_like_ids(const profile *p, const sheaf_label_guess *label) {
    const level *all = (const void *)p->levels->data;
    double pairs = p->levels->len - 1;
    double neighbours = 0;
    double any = 0;
    for (guint i = 1; i < p->levels->len; i++) {
        double a = all[i - 1].labels / all[i - 1].rows;
        double b = all[i].labels / all[i].rows;
        double chance =
            label->deviation * label->deviation * (1 / all[i - 1].rows + 1 / all[i].rows) * pairs;
        neighbours += (a - b) * (a - b) / chance;
        any += (a * a + b * b) / chance;
    }
    return neighbours > 1.1 + 8 / sqrt(pairs) && neighbours - 1 > 0.6 * (any - 1);
}

static bool is_long_tailed(const profile *p) {
    const level *all = (const void *)p->levels->data;
    double seen = 0;
    guint upper = 0;
    while ((seen += all[upper].rows) < 0.75 * (double)(p->filled - p->words)) upper++;
    return all[p->levels->len - 1].x > 20 * MAX(all[upper].x, 1);
}

static bool is_epoch_time(double least, double most) {
    return (least > 5e8 && most < 2.5e9) || (least > 5e11 && most < 2.5e12);
}

static sheaf_column_guess guess_numbers(const profile *p, const sheaf_label_guess *label) {
    sheaf_column_guess numeric = {.kind = SHEAF_NUMERIC, .long_tailed = is_long_tailed(p)};
    double least = g_array_index(p->levels, level, 0).x;
    double most = g_array_index(p->levels, level, p->levels->len - 1).x;
    bool named = has_id_name(p);
    if (!named && is_epoch_time(least, most)) return left_out(A_TIME);
    if (p->fractions) return numeric;
    bool dense = most - least < 2.0 * p->levels->len;
    if (is_unique(p))
        return named || p->padded || dense || most > 1e15 ? left_out(A_ROW_ID) : numeric;
    bool repeats = p->filled >= (size_t)3 * p->levels->len;
    bool ids = named || p->padded || most > 1e15 ||
               (repeats && p->levels->len > 2 && (dense || p->levels->len > MANY_VALUES) &&
                jumps_like_ids(p, label));
    return ids ? (sheaf_column_guess){.kind = SHEAF_CATEGORICAL} : numeric;
}

/* A few words among amounts with fractions are slips, which training will point out. */
sheaf_column_guess sheaf_guess_column(const sheaf_sample *sample, size_t column,
                                      const sheaf_label_guess *label) {
    g_autoptr(GArray) levels = g_array_new(false, false, sizeof(level));
    profile p = {sample, column, sample->header_rows ? sample->names->pdata[column] : "",
                 .levels = levels};
    take_profile(&p, label);
    bool numbers = levels->len && (!p.words || (p.fractions && p.words * 100 < p.filled));
    return !p.filled || (p.distinct == 1 && sample->rows > 1) ? left_out("the same in every row")
           : numbers                                          ? guess_numbers(&p, label)
                                                              : guess_text(&p);
}
