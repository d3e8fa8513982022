#include "data/cells/key.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t sheaf_table_seed(const char *table) {
    return XXH3_64bits(table, strlen(table));
}

static inline sheaf_cell without_zero_fraction(sheaf_cell cell, sheaf_cell_rules rules) {
    uint32_t end = cell.length;
    while (end > 0 && cell.text[end - 1] == '0') end--;
    if (end < 2 || (cell.text[end - 1] != '.' && cell.text[end - 1] != ',')) return cell;
    uint32_t zeros = cell.length - end;
    bool has_comma = cell.text[end - 1] == ',';
    /* 1,000 is more likely a thousand than a one. */
    if ((has_comma && zeros == 3) || (!zeros && (has_comma || rules < SHEAF_CELL_RULES_2)))
        return cell;
    for (uint32_t i = cell.text[0] == '-' && end > 2; i < end - 1; i++)
        if (!g_ascii_isdigit(cell.text[i])) return cell;
    return sheaf_cell_span(cell.text, end - 1);
}

/* One digit and then a point or "e+", which no hexadecimal id has. */
static inline bool may_have_exponent(sheaf_cell cell) {
    if (cell.length < 4) return false;
    const char *digit = cell.text + (*cell.text == '-');
    return digit[1] == '.' || digit[2] == '+';
}

/* Moves the point in the text, so that it loses no digit. */
static sheaf_cell without_exponent(sheaf_cell cell, sheaf_digits *digits) {
    const char *end = cell.text + cell.length;
    const char *first = cell.text + (*cell.text == '-');
    const char *fraction = first + 1 + (first[1] == '.');
    const char *at = fraction;
    while (at < end && g_ascii_isdigit(*at)) at++;
    size_t decimals = (size_t)(at - fraction);
    if (!g_ascii_isdigit(*first) || end - at < 2 || g_ascii_tolower(*at++) != 'e') return cell;
    at += *at == '+';
    if (end - at < 1 || end - at > 3) return cell;
    size_t exponent = 0;
    for (; at < end; at++) {
        if (!g_ascii_isdigit(*at)) return cell;
        exponent = exponent * 10 + (size_t)(*at - '0');
    }
    while (decimals && fraction[decimals - 1] == '0') decimals--;
    if (*first == '0') return decimals ? cell : sheaf_cell_of("0");
    size_t head = (size_t)(first + 1 - cell.text);
    if (decimals > exponent || head + exponent > sizeof digits->bytes) return cell;
    memset(digits->bytes, '0', sizeof digits->bytes);
    memcpy(digits->bytes, cell.text, head);
    memcpy(digits->bytes + head, fraction, decimals);
    return sheaf_cell_span(digits->bytes, head + exponent);
}

static inline sheaf_cell plain_digits(sheaf_cell cell, sheaf_cell_rules rules,
                                      sheaf_digits *digits) {
    if (rules >= SHEAF_CELL_RULES_2 && may_have_exponent(cell))
        cell = without_exponent(cell, digits);
    return without_zero_fraction(cell, rules);
}

sheaf_cell sheaf_cell_plain_digits(sheaf_cell cell, sheaf_cell_rules rules, sheaf_digits *digits) {
    return plain_digits(cell, rules, digits);
}

char *sheaf_cell_category(sheaf_cell cell, sheaf_cell_rules rules) {
    sheaf_digits digits[2];
    cell = plain_digits(sheaf_cell_as_text(cell, &digits[0]), rules, &digits[1]);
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

sheaf_hashes sheaf_cell_hashes(sheaf_cell cell, uint64_t table_seed, sheaf_cell_rules rules) {
    sheaf_digits digits[2];
    sheaf_cell text = cell.kind == SHEAF_CELL_TEXT ? cell : sheaf_cell_as_text(cell, &digits[0]);
    uint64_t spelling = XXH3_64bits_withSeed(text.text, text.length, table_seed);
    if (cell.kind == SHEAF_CELL_INTEGER) return (sheaf_hashes){spelling, spelling};
    if (!is_composed(text)) {
        g_autofree char *category = sheaf_cell_category(text, rules);
        return (sheaf_hashes){XXH3_64bits_withSeed(category, strlen(category), table_seed),
                              spelling};
    }
    sheaf_cell plain = plain_digits(text, rules, &digits[1]);
    bool as_it_stands = plain.text == text.text && plain.length == text.length;
    return (sheaf_hashes){as_it_stands ? spelling
                                       : XXH3_64bits_withSeed(plain.text, plain.length, table_seed),
                          spelling};
}

/* Whether a text of 4 to 16 bytes, as most ids are, is ASCII and has neither a point, a comma nor a
 * plus sign, so that it is its own category. It tests eight bytes at once for 0x28 to 0x2f, where
 * those three lie. */
static inline bool is_short_and_plain(const char *text, uint32_t length) {
    const uint64_t ones = 0x0101010101010101U;
    uint64_t words[2];
    if (length >= 8) {
        memcpy(&words[0], text, 8);
        memcpy(&words[1], text + length - 8, 8);
    } else {
        uint32_t halves[2];
        memcpy(&halves[0], text, 4);
        memcpy(&halves[1], text + length - 4, 4);
        words[0] = words[1] = halves[0] | (uint64_t)halves[1] << 32;
    }
    uint64_t odd = 0;
    for (int i = 0; i < 2; i++) {
        uint64_t marks =
            (words[i] & 0xf8 * ones) ^ 0x28 * ones; /* 0 in each byte that may be one */
        odd |= words[i] | (marks - ones);
    }
    return !(odd & 0x80 * ones);
}

__attribute__((flatten)) size_t sheaf_cells_hashes(const sheaf_cell *cells, size_t stride,
                                                   size_t count, uint64_t table_seed,
                                                   sheaf_cell_rules rules, sheaf_hashes *out) {
    for (size_t i = 0; i < count; i++, cells += stride) {
        uint32_t length = cells->length;
        if (cells->kind == SHEAF_CELL_TEXT && length >= 4 && length <= 16 &&
            is_short_and_plain(cells->text, length)) {
            uint64_t hash = XXH3_64bits_withSeed(cells->text, length, table_seed);
            out[i] = (sheaf_hashes){hash, hash};
        } else if (cells->kind == SHEAF_CELL_LIST || cells->kind == SHEAF_CELL_PAIR) {
            return i;
        } else {
            out[i] = sheaf_cell_hashes(*cells, table_seed, rules);
        }
    }
    return count;
}
