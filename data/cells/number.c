#include "data/cells/number.h"

#include <math.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum { LONGEST_NUMBER = 400, EXACT_DIGITS = 15 };

static bool is_word(sheaf_cell cell, const char *word) {
    return cell.length == strlen(word) && !g_ascii_strncasecmp(cell.text, word, cell.length);
}

static bool is_missing(sheaf_cell cell) {
    static const char *const words[] = {"na", "n/a", "nan", "null", "none", "?", "#n/a"};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        if (is_word(cell, words[i])) return true;
    return false;
}

static sheaf_number_kind general_number(sheaf_cell cell, double *value, char *mark) {
    char text[LONGEST_NUMBER + 1];
    if (is_missing(cell)) return SHEAF_MISSING;
    if (cell.length > LONGEST_NUMBER) return SHEAF_NOT_A_NUMBER;
    for (uint32_t i = 0; i < cell.length; i++) {
        text[i] = cell.text[i];
        if (!text[i] || !strchr("0123456789+-.,eE", text[i])) return SHEAF_NOT_A_NUMBER;
        if (text[i] != ',' && text[i] != '.') continue;
        *mark = text[i];
        text[i] = '.';
    }
    text[cell.length] = '\0';
    char *end = NULL;
    *value = g_ascii_strtod(text, &end);
    return *end || !isfinite(*value) ? SHEAF_NOT_A_NUMBER : SHEAF_NUMBER;
}

/* Up to 15 digits over a power of ten is one correctly rounded division, as strtod would give. */
sheaf_number_kind sheaf_cell_number(sheaf_cell cell, double *value, char *mark) {
    *value = 0;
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

bool sheaf_cell_truth(sheaf_cell cell, double *value) {
    bool yes = is_word(cell, "true") || is_word(cell, "yes");
    *value = yes;
    return yes || is_word(cell, "false") || is_word(cell, "no");
}

/* Drops the ".0" that a float column gives an integer. */
static inline sheaf_cell without_zero_fraction(sheaf_cell cell) {
    uint32_t end = cell.length;
    while (end > 0 && cell.text[end - 1] == '0') end--;
    if (end < 2 || end == cell.length || (cell.text[end - 1] != '.' && cell.text[end - 1] != ','))
        return cell;
    /* 1,000 is more likely a thousand than a one. */
    if (cell.text[end - 1] == ',' && cell.length - end == 3) return cell;
    for (uint32_t i = cell.text[0] == '-' && end > 2; i < end - 1; i++)
        if (!g_ascii_isdigit(cell.text[i])) return cell;
    cell.length = end - 1;
    return cell;
}

bool sheaf_cell_integer(sheaf_cell cell, int64_t *value) {
    cell = without_zero_fraction(cell);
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
    cell = without_zero_fraction(cell);
    uint32_t first = cell.length && (*cell.text == '-' || *cell.text == '+');
    for (uint32_t i = first; i < cell.length; i++)
        if (!g_ascii_isdigit(cell.text[i])) return false;
    return cell.length > first;
}

bool sheaf_cell_says(sheaf_cell cell, const char *word) {
    sheaf_cell a = without_zero_fraction(cell);
    sheaf_cell b = without_zero_fraction(sheaf_cell_of(word));
    return a.length == b.length && !g_ascii_strncasecmp(a.text, b.text, a.length);
}

uint64_t sheaf_column_seed(const char *column) {
    return XXH3_64bits(column, strlen(column));
}

char *sheaf_cell_category(sheaf_cell cell) {
    cell = without_zero_fraction(cell);
    return g_utf8_normalize(cell.text, cell.length, G_NORMALIZE_NFC);
}

/* All text below U+0300 is composed already. */
static inline bool is_composed(sheaf_cell cell) {
    uint64_t high = 0;
    uint32_t at = 0;
    for (uint64_t word; at + sizeof word <= cell.length; at += sizeof word)
        high |= *(uint64_t *)memcpy(&word, cell.text + at, sizeof word);
    bool composed = true;
    for (at = high & 0x8080808080808080U ? 0 : at; at < cell.length; at++)
        composed &= (guchar)cell.text[at] < 0xcc;
    return composed;
}

uint64_t sheaf_cell_key_spelled(sheaf_cell cell, uint64_t column_seed, uint64_t *spelling) {
    *spelling = XXH3_64bits_withSeed(cell.text, cell.length, column_seed);
    if (is_composed(cell) && without_zero_fraction(cell).length == cell.length) return *spelling;
    if (is_composed(cell))
        return XXH3_64bits_withSeed(cell.text, without_zero_fraction(cell).length, column_seed);
    g_autofree char *category = sheaf_cell_category(cell);
    return XXH3_64bits_withSeed(category, strlen(category), column_seed);
}

uint64_t sheaf_cell_key(sheaf_cell cell, uint64_t column_seed) {
    return sheaf_cell_key_spelled(cell, column_seed, &(uint64_t){0});
}
