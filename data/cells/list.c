#include "data/cells/list.h"

#include <math.h>

static bool is_quote(char c) {
    return c == '"' || c == '\'';
}

static bool is_one_of(char c, const char *set) {
    return c && strchr(set, c);
}

/* The quote that closes the one at `at`, or `end`. */
static const char *closing_quote(const char *at, const char *end) {
    for (char quote = *at++; at < end && *at != quote;) at += *at == '\\' && at + 1 < end ? 2 : 1;
    return at;
}

/* [a]|[b] is not bracketed: those are two items. */
bool sheaf_cell_is_bracketed(sheaf_cell cell) {
    if (cell.kind != SHEAF_CELL_TEXT || cell.length < 2) return false;
    const char *last = cell.text + cell.length - 1;
    if (!(*cell.text == '[' && *last == ']') && !(*cell.text == '{' && *last == '}')) return false;
    for (const char *at = cell.text + 1; at < last; at++) {
        if (*at == *last && cell.text[1] != *cell.text) return false;
        if (is_quote(*at) && is_one_of(at[-1], "[{, ")) at = closing_quote(at, last);
    }
    return true;
}

static sheaf_cell without_spaces(const char *from, const char *to) {
    while (from < to && g_ascii_isspace(*from)) from++;
    while (from < to && g_ascii_isspace(to[-1])) to--;
    return sheaf_cell_trim(from, to);
}

static void add_item(GArray *items, sheaf_cell item) {
    bool is_null = item.kind == SHEAF_CELL_TEXT ? !item.length
                                                : item.kind == SHEAF_CELL_REAL && isnan(item.real);
    if (!is_null) g_array_append_val(items, item);
}

static bool is_null_word(sheaf_cell item) {
    static const char *const words[] = {"null", "NULL", "None", "nan", "NaN"};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        if (item.length == strlen(words[i]) && !memcmp(item.text, words[i], item.length))
            return true;
    return false;
}

/* Reads `count` hexadecimal digits, or gives -1. */
static int64_t hexadecimal(const char *at, const char *end, int count) {
    int64_t value = 0;
    for (int i = 0; i < count; i++) {
        if (at + i >= end || !g_ascii_isxdigit(at[i])) return -1;
        value = value * 16 + g_ascii_xdigit_value(at[i]);
    }
    return value;
}

/* Appends the escape of JSON or Python whose letter is at `at`, and gives its end. */
static const char *append_escape(GString *out, const char *at, const char *end) {
    static const char letters[] = "bfnrt";
    int count = *at == 'x' ? 2 : *at == 'u' ? 4 : *at == 'U' ? 8 : 0;
    int64_t code = count ? hexadecimal(at + 1, end, count) : -1;
    const char *after = at + 1 + count;
    bool has_low_half = code >= 0xd800 && code < 0xdc00 && end - after >= 6 && after[0] == '\\';
    if (has_low_half) {
        code = 0x10000 + (code - 0xd800) * 0x400 + hexadecimal(after + 2, end, 4) - 0xdc00;
        after += 6;
    }
    if (code > 0 && g_unichar_validate((gunichar)code)) {
        g_string_append_unichar(out, (gunichar)code);
        return after;
    }
    g_string_append_c(out,
                      is_one_of(*at, letters) ? "\b\f\n\r\t"[strchr(letters, *at) - letters] : *at);
    return at + 1;
}

static sheaf_cell unescaped(const char *at, const char *end, GStringChunk *copies) {
    if (!memchr(at, '\\', (size_t)(end - at))) return sheaf_cell_trim(at, end);
    g_autoptr(GString) plain = g_string_new(NULL);
    while (at < end)
        if (*at == '\\' && at + 1 < end)
            at = append_escape(plain, at + 1, end);
        else
            g_string_append_c(plain, *at++);
    const char *copy = g_string_chunk_insert_len(copies, plain->str, (gssize)plain->len);
    return sheaf_cell_trim(copy, copy + plain->len);
}

/* numpy puts no commas between items, and leaves only numbers without quotes. */
static bool has_only_numbers(const char *at, const char *end) {
    while (at < end && (g_ascii_isspace(*at) || is_one_of(*at, "0123456789+-.eE"))) at++;
    return at == end;
}

static const char *bracketed_items(const char *at, const char *end, GArray *items,
                                   GStringChunk *copies) {
    bool spaced = has_only_numbers(at, end);
    if (at < end && *at == at[-1]) return "is a list of lists, where a flat list is needed";
    while (at < end) {
        const char *start = at;
        if (*at == ',' || g_ascii_isspace(*at)) {
            at++;
        } else if (is_quote(*at)) {
            at = closing_quote(at, end);
            if (at == end || (at + 1 < end && at[1] != ',' && !g_ascii_isspace(at[1])))
                return "has a quote that does not close at the end of an item";
            add_item(items, unescaped(start + 1, at++, copies));
        } else if (end - at > 3 && !memcmp(at, "... ", 4)) {
            return "is a list that numpy has shortened; save it with tolist()";
        } else {
            while (at < end && *at != ',' && !(spaced && g_ascii_isspace(*at))) at++;
            sheaf_cell item = without_spaces(start, at);
            if (!is_null_word(item)) add_item(items, item);
        }
    }
    return NULL;
}

const char *sheaf_cell_items(sheaf_cell cell, const char *separator, sheaf_cell_rules rules,
                             GArray *items, GStringChunk *copies) {
    g_array_set_size(items, 0);
    if (cell.kind == SHEAF_CELL_LIST) {
        for (uint32_t i = 0; i < cell.length; i++) add_item(items, cell.items[i]);
        return NULL;
    }
    if (cell.kind != SHEAF_CELL_TEXT) {
        add_item(items, cell);
        return NULL;
    }
    const char *end = cell.text + cell.length;
    if (rules >= SHEAF_CELL_RULES_2 && sheaf_cell_is_bracketed(cell))
        return bracketed_items(cell.text + 1, end - 1, items, copies);
    size_t skipped = strlen(separator);
    for (const char *at = cell.text; at < end;) {
        const char *stop = memmem(at, (size_t)(end - at), separator, skipped);
        add_item(items, sheaf_cell_trim(at, stop ?: end));
        at = stop ? stop + skipped : end;
    }
    return NULL;
}

static const char *separator_in(sheaf_cell text) {
    static const char *const separators[] = {"|", ";", ","};
    for (size_t i = 0; i < G_N_ELEMENTS(separators); i++)
        if (memchr(text.text, *separators[i], text.length)) return separators[i];
    return " ";
}

void sheaf_cell_elements(sheaf_cell cell, const char *separator, GArray *elements) {
    g_array_set_size(elements, 0);
    if (cell.kind != SHEAF_CELL_TEXT) {
        bool is_list = cell.kind == SHEAF_CELL_LIST;
        g_array_append_vals(elements, is_list ? cell.items : &cell, is_list ? cell.length : 1);
        return;
    }
    bool bracketed = sheaf_cell_is_bracketed(cell);
    if (bracketed) cell = without_spaces(cell.text + 1, cell.text + cell.length - 1);
    if (!cell.length) return;
    if (bracketed || !separator) separator = separator_in(cell);
    const char *end = cell.text + cell.length;
    for (const char *at = cell.text; at;) {
        const char *stop = memmem(at, (size_t)(end - at), separator, strlen(separator));
        sheaf_cell element = without_spaces(at, stop ?: end);
        if (element.length || !g_str_equal(separator, " ")) g_array_append_val(elements, element);
        at = stop ? stop + strlen(separator) : NULL;
    }
}

bool sheaf_item_weighted(sheaf_cell item, sheaf_cell *id, sheaf_cell *weight) {
    if (item.kind == SHEAF_CELL_PAIR) {
        *id = item.items[0];
        *weight = item.items[1];
        return true;
    }
    const char *colon = item.kind == SHEAF_CELL_TEXT ? memrchr(item.text, ':', item.length) : NULL;
    if (!colon) return false;
    *id = sheaf_cell_trim(item.text, colon);
    *weight = sheaf_cell_trim(colon + 1, item.text + item.length);
    return true;
}
