#include "data/cells/number.h"

#include <math.h>
#include <string.h>

#include "data/cells/amount.h"
#include "data/cells/key.h"

enum { LONGEST_NUMBER = 400, EXACT_DIGITS = 15 };

static bool is_word(sheaf_cell cell, const char *word) {
    return cell.kind == SHEAF_CELL_TEXT && cell.length == strlen(word) &&
           !g_ascii_strncasecmp(cell.text, word, cell.length);
}

/* What databases, data frames and spreadsheets write for a missing number. */
static const char *const missing_words[] = {
    "na",      "n/a",     "n.a.", "nan",     "-nan",      "null", "(null)", "none",   "nil",
    "\\n",     "<na>",    "nat",  "missing", "undefined", "#n/a", "#na",    "#null!", "#num!",
    "#div/0!", "#value!", "?",    ".",       "-",         "--",   "\u2013", "\u2014", NULL};

static bool is_among(sheaf_cell cell, const char *const *words) {
    for (; *words; words++)
        if (is_word(cell, *words)) return true;
    return false;
}

/* Digits, with at most a sign, one decimal mark and an exponent. */
static bool read_plain(sheaf_cell cell, double *value, char *mark) {
    char text[LONGEST_NUMBER + 1];
    char seen = 0;
    if (cell.length > LONGEST_NUMBER) return false;
    for (uint32_t i = 0; i < cell.length; i++) {
        text[i] = cell.text[i];
        if (!text[i] || !strchr("0123456789+-.,eE", text[i])) return false;
        if (text[i] != ',' && text[i] != '.') continue;
        seen = text[i];
        text[i] = '.';
    }
    text[cell.length] = '\0';
    char *end = NULL;
    *value = g_ascii_strtod(text, &end);
    if (*end || !isfinite(*value)) return false;
    if (seen) *mark = seen;
    return true;
}

/* An amount that only one decimal mark can read, or that both read alike. */
static bool read_certain_amount(sheaf_cell cell, double *value, char *mark) {
    double with_comma = 0;
    bool comma = sheaf_cell_amount(cell, ',', &with_comma);
    bool point = sheaf_cell_amount(cell, '.', value);
    if (comma == point) return point && *value == with_comma;
    *mark = comma ? ',' : '.';
    if (comma) *value = with_comma;
    return true;
}

static sheaf_number_kind general_number(sheaf_cell cell, double *value, char *mark) {
    if (read_plain(cell, value, mark)) return SHEAF_NUMBER;
    *value = is_word(cell, "true");
    if (*value || is_word(cell, "false")) return SHEAF_NUMBER;
    if (is_among(cell, missing_words)) return SHEAF_MISSING;
    return read_certain_amount(cell, value, mark) ? SHEAF_NUMBER : SHEAF_NOT_A_NUMBER;
}

static sheaf_number_kind typed_number(sheaf_cell cell, double *value) {
    if (cell.kind == SHEAF_CELL_REAL && isnan(cell.real)) return SHEAF_MISSING;
    if (cell.kind != SHEAF_CELL_INTEGER && (cell.kind != SHEAF_CELL_REAL || isinf(cell.real)))
        return SHEAF_NOT_A_NUMBER;
    *value = cell.kind == SHEAF_CELL_REAL ? cell.real : (double)cell.integer;
    return SHEAF_NUMBER;
}

/* Up to 15 digits over a power of ten is one correctly rounded division, as strtod would give. */
sheaf_number_kind sheaf_cell_number(sheaf_cell cell, double *value, char *mark) {
    *value = 0;
    if (cell.kind != SHEAF_CELL_TEXT) return typed_number(cell, value);
    if (!cell.length) return SHEAF_MISSING;
    uint32_t first = cell.text[0] == '-';
    if (cell.length - first > EXACT_DIGITS || !g_ascii_isdigit(cell.text[cell.length - 1]))
        return general_number(cell, value, mark);
    int64_t digits = 0;
    int64_t divisor = 0;
    for (uint32_t i = first; i < cell.length; i++) {
        unsigned digit = (unsigned)(cell.text[i] - '0');
        if (digit <= 9) {
            digits = digits * 10 + digit;
            divisor *= 10;
        } else if (cell.text[i] == '.' && !divisor) {
            divisor = 1;
        } else {
            return general_number(cell, value, mark);
        }
    }
    *value = (double)(first ? -digits : digits);
    if (divisor) {
        *value /= (double)divisor;
        *mark = '.';
    }
    return SHEAF_NUMBER;
}

sheaf_number_kind sheaf_cell_number_with_mark(sheaf_cell cell, char decimal, double *value) {
    char mark = decimal;
    sheaf_number_kind kind = sheaf_cell_number(cell, value, &mark);
    if (kind != SHEAF_NOT_A_NUMBER && mark == decimal) return kind;
    return sheaf_cell_amount(cell, decimal, value) ? SHEAF_NUMBER : SHEAF_NOT_A_NUMBER;
}

bool sheaf_cell_truth(sheaf_cell cell, double *value) {
    static const char *const yes[] = {"true", "yes",       "t",  "y",  "on",  "ja",
                                      "oui",  "si",        "sí", "sì", "sim", "wahr",
                                      "vrai", "verdadero", "是", NULL};
    static const char *const no[] = {"false", "no",  "f",   "n",      "off",  "nein",  "nee", "nej",
                                     "non",   "não", "nao", "falsch", "faux", "falso", "否",  NULL};
    *value = 0;
    if (cell.kind != SHEAF_CELL_TEXT || !cell.length || (guchar)*cell.text < 'A') return false;
    *value = is_among(cell, yes);
    return *value || is_among(cell, no);
}

/* The cell as text, with a whole number in its plain digits. A list gives empty text. */
static sheaf_cell plain_text(sheaf_cell cell, sheaf_cell_rules rules, sheaf_digits digits[2]) {
    cell = sheaf_cell_as_text(cell, &digits[0]);
    return cell.kind == SHEAF_CELL_TEXT ? sheaf_cell_plain_digits(cell, rules, &digits[1])
                                        : sheaf_cell_of("");
}

bool sheaf_cell_integer(sheaf_cell cell, int64_t *value) {
    if (cell.kind == SHEAF_CELL_INTEGER) {
        *value = cell.integer;
        return true;
    }
    sheaf_digits digits[2];
    cell = plain_text(cell, SHEAF_CELL_RULES_NEWEST, digits);
    bool negative = cell.length && *cell.text == '-';
    uint32_t first = negative || (cell.length && *cell.text == '+');
    bool whole = cell.length > first;
    *value = 0;
    for (uint32_t i = first; i < cell.length && whole; i++)
        whole = g_ascii_isdigit(cell.text[i]) && !__builtin_mul_overflow(*value, 10, value) &&
                !__builtin_add_overflow(*value, negative ? '0' - cell.text[i] : cell.text[i] - '0',
                                        value);
    double truth = 0;
    if (whole || !sheaf_cell_truth(cell, &truth)) return whole;
    *value = (int64_t)truth;
    return true;
}

bool sheaf_cell_is_whole(sheaf_cell cell) {
    sheaf_digits digits[2];
    cell = plain_text(cell, SHEAF_CELL_RULES_NEWEST, digits);
    uint32_t first = cell.length && (*cell.text == '-' || *cell.text == '+');
    for (uint32_t i = first; i < cell.length; i++)
        if (!g_ascii_isdigit(cell.text[i])) return false;
    return cell.length > first;
}

bool sheaf_rules_know_number(sheaf_cell_rules rules, sheaf_cell cell) {
    static const char *const missing[] = {"",     "na", "n/a",  "nan", "null",
                                          "none", "?",  "#n/a", NULL};
    return rules >= SHEAF_CELL_RULES_2 || cell.kind != SHEAF_CELL_TEXT || is_among(cell, missing) ||
           read_plain(cell, &(double){0}, &(char){0});
}

bool sheaf_rules_know_truth(sheaf_cell_rules rules, sheaf_cell cell) {
    static const char *const words[] = {"true", "yes", "false", "no", NULL};
    return rules >= SHEAF_CELL_RULES_2 || is_among(cell, words);
}

bool sheaf_rules_know_integer(sheaf_cell_rules rules, sheaf_cell cell) {
    if (sheaf_rules_know_truth(rules, cell)) return true;
    sheaf_digits digits[2];
    cell = plain_text(cell, rules, digits);
    return cell.length && g_ascii_isdigit(cell.text[cell.length - 1]) &&
           !memchr(cell.text, '.', cell.length) && !memchr(cell.text + 1, '+', cell.length - 1);
}

bool sheaf_cell_says_under(sheaf_cell cell, const char *word, sheaf_cell_rules rules) {
    sheaf_digits digits[4];
    sheaf_cell a = plain_text(cell, rules, digits);
    sheaf_cell b = plain_text(sheaf_cell_of(word), rules, digits + 2);
    return a.length == b.length && !g_ascii_strncasecmp(a.text, b.text, a.length);
}
