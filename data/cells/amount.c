#include "data/cells/amount.h"

enum { LONGEST_AMOUNT = 60 };

typedef struct {
    const char *at, *end;
    char plain[LONGEST_AMOUNT + 8]; /* what strtod is to read */
    size_t length;
} scan;

#define SPACES " ", "\u00a0", "\u202f", "\u2009"

/* Moves past whichever of the texts comes next, and gives it. They end with NULL. */
static const char *skip(scan *s, const char *const *texts) {
    for (; *texts; texts++) {
        size_t length = strlen(*texts);
        if ((size_t)(s->end - s->at) < length || memcmp(s->at, *texts, length) != 0) continue;
        s->at += length;
        return *texts;
    }
    return NULL;
}
#define SKIP(s, ...) skip(s, (const char *const[]){__VA_ARGS__, NULL})

static bool skip_currency(scan *s) {
    return SKIP(s, "$", "\u20ac", "\u00a3", "\u00a5", "\u20b9", "\u20a9", "\u20bd") != NULL;
}

static void take_sign(scan *s) {
    if (!s->length && SKIP(s, "-", "\u2212")) s->plain[s->length++] = '-';
}

static size_t take_digits(scan *s) {
    size_t count = 0;
    for (; s->at < s->end && g_ascii_isdigit(*s->at); count++) s->plain[s->length++] = *s->at++;
    return count;
}

/* Groups have three digits, but in India all before the last have two. */
static bool take_whole_part(scan *s, char decimal) {
    bool leads_with_zero = s->at < s->end && *s->at == '0';
    size_t first = take_digits(s);
    size_t last = 0;
    const char *first_mark = NULL;
    for (;;) {
        const char *before = s->at;
        const char *mark = SKIP(s, decimal == '.' ? "," : ".", "'", "\u2019", SPACES);
        size_t group = mark ? take_digits(s) : 0;
        if (!group) {
            s->at = before;
            return first && (!last || (last == 3 && first <= 3 && !leads_with_zero));
        }
        bool indian = *mark == ',' && group == 2 && first <= 2 && last != 3;
        if ((group != 3 && !indian) || (first_mark && !g_str_equal(mark, first_mark))) return false;
        first_mark = mark;
        last = group;
    }
}

bool sheaf_cell_amount(sheaf_cell cell, char decimal, double *value) {
    if (cell.kind != SHEAF_CELL_TEXT || cell.length > LONGEST_AMOUNT) return false;
    scan s = {.at = cell.text, .end = cell.text + cell.length};
    take_sign(&s);
    bool has_unit = skip_currency(&s);
    if (has_unit) SKIP(&s, SPACES);
    take_sign(&s);
    if (!take_whole_part(&s, decimal)) return false;
    if (SKIP(&s, decimal == '.' ? "." : ",")) {
        s.plain[s.length++] = '.';
        if (!take_digits(&s)) return false;
    }
    if (!has_unit && s.at < s.end) {
        SKIP(&s, SPACES);
        if (SKIP(&s, "%"))
            g_strlcat(s.plain, "e-2", sizeof s.plain);
        else if (!skip_currency(&s))
            return false;
    }
    *value = g_ascii_strtod(s.plain, NULL);
    return s.at == s.end;
}
