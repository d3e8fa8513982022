#include "serve/inference/json_cursor.h"

#include <jansson.h>

#include "base/text.h"
#include "data/cells/number.h"

enum { MOST_DEPTH = 32, SHOWN_BYTES = 20 };

bool sheaf_json_expected(sheaf_json_cursor *c, const char *what) {
    if (c->error) return false;
    size_t place = (size_t)(c->at - c->start);
    if (c->at == c->end)
        return sheaf_bad_request(&c->error, "the JSON ends after %zu bytes, but needs %s", place,
                                 what);
    g_autofree char *found = sheaf_text_quote(c->at, (size_t)MIN(c->end - c->at, SHOWN_BYTES));
    return sheaf_bad_request(&c->error, "the JSON has %s at byte %zu, but needs %s", found,
                             place + 1, what);
}

static bool expected_in(sheaf_json_cursor *c, const char *what, const char *member) {
    g_autofree char *both = g_strdup_printf("%s for %s", what, member);
    return sheaf_json_expected(c, both);
}

static bool take(sheaf_json_cursor *c, char mark) {
    bool there = sheaf_json_peek(c) == mark;
    c->at += there;
    return there;
}

bool sheaf_json_open(sheaf_json_cursor *c, char bracket, const char *member) {
    c->just_opened = true;
    return take(c, bracket) || expected_in(c, bracket == '[' ? "an array" : "an object", member);
}

static bool next_before(sheaf_json_cursor *c, char bracket) {
    bool first = c->just_opened;
    c->just_opened = false;
    if (!first && take(c, ',')) return true;
    if (c->error || take(c, bracket)) return false;
    return first || sheaf_json_expected(c, bracket == ']' ? "a comma or ]" : "a comma or }");
}

bool sheaf_json_next_element(sheaf_json_cursor *c) {
    return next_before(c, ']');
}

bool sheaf_json_next_member(sheaf_json_cursor *c, sheaf_cell *key) {
    return next_before(c, '}') && sheaf_json_string(c, "a key", key) &&
           (take(c, ':') || sheaf_json_expected(c, "a colon"));
}

/* Takes a string of printable ASCII without spaces or escapes, as most are. */
static bool take_plain_string(sheaf_json_cursor *c, sheaf_cell *text) {
    if (sheaf_json_peek(c) != '"') return false;
    const char *first = c->at + 1;
    const char *at = first;
    while (at < c->end && (signed char)*at > ' ' && *at != '"' && *at != '\\') at++;
    if (at == c->end || *at != '"') return false;
    *text = sheaf_cell_span(first, (size_t)(at - first));
    c->at = at + 1;
    return true;
}

/* Jansson undoes the escapes. */
static bool take_any_string(sheaf_json_cursor *c, const char *member, sheaf_cell *text) {
    if (sheaf_json_peek(c) != '"') return expected_in(c, "a string", member);
    const char *at = c->at + 1;
    bool literal = true;
    for (; at < c->end && *at != '"'; at += *at == '\\' && at + 1 < c->end ? 2 : 1)
        literal &= *at != '\\' && (guchar)*at >= ' ';
    if (at == c->end) return sheaf_json_expected(c, "that string to end");
    *text = sheaf_cell_span(c->at + 1, (size_t)(at - c->at - 1));
    if (!literal || !g_utf8_validate_len(text->text, text->length, NULL)) {
        json_auto_t *string = json_loadb(c->at, text->length + 2, JSON_DECODE_ANY, NULL);
        if (!string)
            return sheaf_json_expected(
                c, "a string in UTF-8, with sound escapes and without control characters or NULs");
        *text = sheaf_cell_of(g_string_chunk_insert(c->texts, json_string_value(string)));
    }
    c->at = at + 1;
    return true;
}

bool sheaf_json_string(sheaf_json_cursor *c, const char *member, sheaf_cell *text) {
    return take_plain_string(c, text) || take_any_string(c, member, text);
}

bool sheaf_json_text(sheaf_json_cursor *c, const char *member, sheaf_cell *cell) {
    if (take_plain_string(c, cell)) return true;
    if (!take_any_string(c, member, cell)) return false;
    *cell = sheaf_cell_trim(cell->text, cell->text + cell->length);
    return true;
}

const char *sheaf_json_name(sheaf_json_cursor *c, const char *member) {
    sheaf_cell text = {0};
    return sheaf_json_string(c, member, &text)
               ? g_string_chunk_insert_len(c->texts, text.text, text.length)
               : NULL;
}

bool sheaf_json_take_word(sheaf_json_cursor *c, const char *word) {
    if (sheaf_json_peek(c) != *word) return false;
    size_t length = strlen(word);
    bool there = (size_t)(c->end - c->at) >= length && !memcmp(c->at, word, length);
    c->at += there ? length : 0;
    return there;
}

static bool pass(const char **at, const char *end, char one, char other) {
    bool there = *at < end && (**at == one || **at == other);
    *at += there;
    return there;
}

static bool pass_digits(const char **at, const char *end) {
    const char *first = *at;
    while (*at < end && **at >= '0' && **at <= '9') ++*at;
    return *at > first;
}

bool sheaf_json_number(sheaf_json_cursor *c, const char *member, sheaf_cell *text) {
    bool sound = sheaf_json_peek(c) != '\0';
    const char *at = c->at;
    pass(&at, c->end, '-', '-');
    sound &= pass(&at, c->end, '0', '0') || pass_digits(&at, c->end);
    if (pass(&at, c->end, '.', '.')) sound &= pass_digits(&at, c->end);
    if (pass(&at, c->end, 'e', 'E')) {
        pass(&at, c->end, '+', '-');
        sound &= pass_digits(&at, c->end);
    }
    if (!sound) return expected_in(c, "a number", member);
    *text = sheaf_cell_span(c->at, (size_t)(at - c->at));
    c->at = at;
    return true;
}

bool sheaf_json_size(sheaf_json_cursor *c, const char *member, int64_t *size) {
    sheaf_cell text = {0};
    if (!sheaf_json_number(c, member, &text)) return false;
    if (sheaf_cell_integer(text, size) && *size >= 0) return true;
    c->at = text.text;
    return expected_in(c, "a whole number that is not negative", member);
}

bool sheaf_json_boolean(sheaf_json_cursor *c, const char *member, bool *truth) {
    *truth = sheaf_json_take_word(c, "true");
    return *truth || sheaf_json_take_word(c, "false") || expected_in(c, "true or false", member);
}

/* NaN is no JSON, but Python writes it. */
static bool skip_within(sheaf_json_cursor *c, int depth) {
    char first = sheaf_json_peek(c);
    sheaf_cell text;
    if (first == '"') return sheaf_json_string(c, "a value", &text);
    if (first == '-' || g_ascii_isdigit(first)) return sheaf_json_number(c, "a value", &text);
    if (first != '[' && first != '{')
        return sheaf_json_take_word(c, "true") || sheaf_json_take_word(c, "false") ||
               sheaf_json_take_word(c, "null") || sheaf_json_take_word(c, "NaN") ||
               sheaf_json_expected(c, "a value");
    if (depth == MOST_DEPTH) return sheaf_json_expected(c, "values to be nested less deeply");
    sheaf_json_open(c, first, "a value");
    while (first == '[' ? sheaf_json_next_element(c) : sheaf_json_next_member(c, &text))
        skip_within(c, depth + 1);
    return !c->error;
}

bool sheaf_json_skip(sheaf_json_cursor *c) {
    return skip_within(c, 0);
}
