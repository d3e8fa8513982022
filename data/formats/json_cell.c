#include "data/formats/json_cell.h"

#include <jansson.h>

#include "data/formats/columns.h"

typedef struct {
    const char *at, *end;
    GPtrArray *blocks;
    sheaf_cell *halves; /* room for those of the next pair */
    bool met_nul;
} cursor;

static bool skip(cursor *c, char mark) {
    bool there = c->at < c->end && *c->at == mark;
    c->at += there;
    return there;
}

/* Jansson refuses a NUL, which no cell may have. */
static bool take_string(cursor *c, sheaf_cell *cell) {
    const char *start = c->at++;
    bool escapes = false;
    for (; *c->at != '"'; c->at += 1 + (*c->at == '\\')) escapes |= *c->at == '\\';
    c->at++;
    *cell = sheaf_cell_trim(start + 1, c->at - 1);
    if (!escapes) return true;
    json_auto_t *string = json_loadb(start, (size_t)(c->at - start), JSON_DECODE_ANY, NULL);
    c->met_nul = !string;
    if (!string) return false;
    char *text = g_strdup(json_string_value(string));
    g_ptr_array_add(c->blocks, text);
    *cell = sheaf_cell_trim(text, text + strlen(text));
    return true;
}

/* NaN is no JSON, but Python writes it. No other value starts with an n. */
static bool take_plain(cursor *c, sheaf_cell *cell) {
    const char *start = c->at;
    if (*start == '[' || *start == '{' || *start == ']' || *start == '}') return false;
    if (*start == '"') return take_string(c, cell);
    while (c->at < c->end && *c->at != ',' && *c->at != ']' && *c->at != '}') c->at++;
    *cell = sheaf_cell_span(start, *start == 'n' || *start == 'N' ? 0 : (size_t)(c->at - start));
    return true;
}

static bool take_weight(cursor *c, sheaf_cell *cell) {
    return !strchr("\"tf", *c->at) && take_plain(c, cell);
}

static bool take_member(cursor *c, sheaf_cell *value) {
    return take_plain(c, value) && skip(c, ':') && take_plain(c, value);
}

static sheaf_cell *start_pair(cursor *c, sheaf_cell *pair) {
    *pair = (sheaf_cell){.items = c->halves, .length = 2, .kind = SHEAF_CELL_PAIR};
    c->halves += 2;
    return c->halves - 2;
}

static bool take_entry(cursor *c, sheaf_cell *item) {
    sheaf_cell *halves = start_pair(c, item);
    return take_plain(c, halves) && skip(c, ':') && take_weight(c, halves + 1);
}

static bool take_item(cursor *c, sheaf_cell *item) {
    if (*c->at != '{' && *c->at != '[') return take_plain(c, item);
    sheaf_cell *halves = start_pair(c, item);
    if (skip(c, '{'))
        return take_member(c, halves) && skip(c, ',') && take_member(c, halves + 1) && skip(c, '}');
    return skip(c, '[') && *c->at == '"' && take_plain(c, halves) && skip(c, ',') &&
           take_weight(c, halves + 1) && skip(c, ']');
}

static bool take_list(cursor *c, sheaf_cell *list) {
    size_t room = 1;
    for (const char *at = c->at; at < c->end; at++) room += *at == ',';
    sheaf_cell *items = g_new(sheaf_cell, 3 * room);
    g_ptr_array_add(c->blocks, items);
    c->halves = items + room;
    *list = (sheaf_cell){.items = items, .kind = SHEAF_CELL_LIST};
    bool object = *c->at++ == '{';
    for (; c->at < c->end - 1; skip(c, ','))
        if (!(object ? take_entry : take_item)(c, &items[list->length++])) return false;
    return true;
}

const char *sheaf_json_cell(sheaf_cell json, GPtrArray *blocks, sheaf_cell *cell) {
    cursor c = {.at = json.text, .end = json.text + json.length, .blocks = blocks};
    *cell = json;
    if (!json.length || (*c.at == '[' || *c.at == '{' ? take_list : take_plain)(&c, cell))
        return NULL;
    return c.met_nul ? "has a NUL, which text may not"
                     : "has a value that cannot be used; " SHEAF_USABLE_TYPES;
}
