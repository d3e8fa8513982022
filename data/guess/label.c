#include "data/guess/label.h"

#include <math.h>

#include "base/text.h"
#include "data/cells/number.h"

enum { MOST_CLASSES = 8 }; /* that are told apart */

/* Spellings that training takes for one label, such as Yes and yes, or 1 and 1.0. */
typedef struct {
    const char *text;
    double number; /* NaN for a word that says neither yes nor no */
    size_t rows;
} class;

static double number_of(const sheaf_profile_value *value) {
    double truth = 0;
    return sheaf_cell_truth(sheaf_cell_of(value->text), &truth) ? truth : value->number;
}

static int commonest_first(const void *x, const void *y) {
    const class *a = x;
    const class *b = y;
    return (a->rows < b->rows) - (a->rows > b->rows);
}

/* Gives their number, or MOST_CLASSES if there are at least as many. A marker such as "none" is a
 * class only beside a single word, as in buy and none. */
static size_t find_classes(const sheaf_profile *p, bool with_markers, class *classes) {
    size_t count = 0;
    for (size_t i = 0; i < p->distinct && count < MOST_CLASSES; i++) {
        const sheaf_profile_value *value = &p->values[i];
        if (!*value->text || (value->missing && !with_markers)) continue;
        double number = number_of(value);
        size_t k = 0;
        while (k < count && classes[k].number != number &&
               !sheaf_cell_says(sheaf_cell_of(value->text), classes[k].text))
            k++;
        if (k == count) classes[count++] = (class){.text = value->text, .number = number};
        classes[k].rows += value->rows;
    }
    if (count == 1 && isnan(classes->number) && !with_markers)
        return find_classes(p, true, classes);
    qsort(classes, count, sizeof *classes, commonest_first);
    return count;
}

static bool is_known_to_bce(const class *c) {
    return c->number == 0 || fabs(c->number) == 1;
}

/* Above 0 for a word that sounds like yes, and below 0 for one that sounds like no. */
static int assent_of(const class *c) {
    static const char *const no = "^\\W*((not?|non|never)(\\b|_)|(un|dis|in|non|not)\\w{4}|"
                                  "(neg|negative|bad|fail|failed|failure|miss|reject|rejected|"
                                  "denied|declined|absent|none|skip|skipped|ignored|lost|loss|low|"
                                  "down|normal|benign|ham|0)\\W*$)|^(<|-)";
    static const char *const yes = "^\\W*(pos|positive|good|pass|passed|success|hit|accepted|"
                                   "approved|present|click|clicked|like|liked|buy|bought|won|win|"
                                   "high|up|1)\\W*$|^(>|\\+)";
    if (!isnan(c->number)) return c->number > 0 ? 2 : -2;
    return g_regex_match_simple(no, c->text, G_REGEX_CASELESS, 0)
               ? -1
               : g_regex_match_simple(yes, c->text, G_REGEX_CASELESS, 0);
}

/* Of two numbers the larger is positive. Of two words it is the one that says yes, or the rarer. */
static void choose_positive(const class *common, const class *rare, sheaf_label_guess *guess) {
    if (is_known_to_bce(common) && is_known_to_bce(rare) &&
        (common->number == 1 || rare->number == 1))
        return;
    bool numbers = !isnan(common->number) && !isnan(rare->number);
    double lead = numbers ? common->number - rare->number : assent_of(common) - assent_of(rare);
    guess->positive = lead > 0 ? common->text : rare->text;
    guess->positive_is_rarer = lead == 0;
}

static bool refuse_classes(const sheaf_profile *p, const class *classes, size_t count,
                           GError **error) {
    g_autoptr(GString) seen = g_string_new(NULL);
    for (size_t i = 0; i < MIN(count, 3); i++) {
        g_autofree char *quoted = sheaf_text_quote(classes[i].text, strlen(classes[i].text));
        g_string_append_printf(seen, "%s%s", i ? ", " : "", quoted);
    }
    return sheaf_refuse(
        error, "the label, column \"%s\", must have numbers or two classes, but has %s%s",
        p->column->name, count < 2 ? (count ? "only " : "no value") : "more, such as ", seen->str);
}

/* What training makes of a value, or NaN. */
static double label_of(const sheaf_profile_value *value, const sheaf_label_guess *guess) {
    if (guess->positive && !*value->text) return NAN;
    if (guess->positive) return sheaf_cell_says(sheaf_cell_of(value->text), guess->positive);
    double y = number_of(value);
    if (!guess->binary || (y >= 0 && y <= 1)) return y;
    return y == -1 ? 0 : NAN;
}

static void take_values(sheaf_profile *p, sheaf_label_guess *guess) {
    g_autofree double *labels = g_new(double, p->distinct);
    for (size_t i = 0; i < p->distinct; i++) {
        labels[i] = label_of(&p->values[i], guess);
        p->values[i].refused = isnan(labels[i]);
        if (!p->values[i].refused || guess->warning) continue;
        g_autofree char *quoted = sheaf_text_quote(p->values[i].text, strlen(p->values[i].text));
        guess->warning = g_strdup_printf("rows with a label such as %s will be skipped", quoted);
    }
    guess->values = g_new(double, p->rows);
    double count = 0;
    double squares = 0;
    for (size_t row = 0; row < p->rows; row++) {
        double y = guess->values[row] = labels[p->codes[row]];
        if (isnan(y)) continue;
        double gap = y - guess->mean;
        guess->mean += gap / ++count;
        squares += gap * (y - guess->mean);
    }
    guess->deviation = sqrt(squares / MAX(count, 1));
    guess->ranks = sheaf_profile_ranks(p);
    for (size_t row = 0; row < p->rows; row++)
        if (guess->binary || isnan(guess->values[row]))
            guess->ranks[row] = round(guess->values[row]);
}

/* A few other values beside two classes are slips, or a total. More of a number are a scale. */
static bool has_two_classes(const sheaf_profile *p, const class *classes, size_t count) {
    if (count < 2 || count == MOST_CLASSES) return false;
    size_t strays = 0;
    bool stray_numbers = false;
    for (size_t i = 2; i < count; i++) {
        strays += classes[i].rows;
        stray_numbers |= !isnan(classes[i].number);
    }
    bool known = is_known_to_bce(&classes[0]) && is_known_to_bce(&classes[1]);
    return !strays || (p->rows >= SHEAF_FEWEST_ROWS && strays <= 1 + p->rows / 200 &&
                       (!stray_numbers || (known && strays == 1)));
}

bool sheaf_guess_label(sheaf_profile *profile, sheaf_label_guess *guess, GError **error) {
    sheaf_profile *p = profile;
    class classes[MOST_CLASSES];
    size_t count = find_classes(p, false, classes);
    *guess = (sheaf_label_guess){0};
    if (has_two_classes(p, classes, count)) {
        guess->binary = true;
        choose_positive(&classes[0], &classes[1], guess);
        if (guess->positive && count > 2) {
            g_autofree char *stray = sheaf_text_quote(classes[2].text, strlen(classes[2].text));
            guess->warning = g_strdup_printf("a label such as %s will count as 0", stray);
        }
    } else if (count == 1 && is_known_to_bce(classes)) {
        guess->binary = true;
    } else if (!p->level_count || p->words > 1 + p->filled / 20) {
        return refuse_classes(p, classes, count, error);
    }
    if (count == 1) guess->warning = g_strdup("every row that was read has the same label");
    take_values(p, guess);
    return true;
}

void sheaf_label_guess_clear(sheaf_label_guess *guess) {
    g_free(guess->warning);
    g_free(guess->values);
    g_free(guess->ranks);
}
