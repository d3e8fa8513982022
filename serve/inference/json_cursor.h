/* Reads JSON a token at a time, and builds no tree. A tree of a request's elements would take
 * several times as long as the model does, and could not hold every 64-bit id.
 *
 * The first error sticks to the cursor, and every later call then gives false or NULL. */
#pragma once

#include "serve/inference/request.h"

typedef struct {
    const char *start, *at, *end;
    GStringChunk *texts; /* takes the strings that are copied */
    GError *error;
    bool just_opened; /* the last token was a [ or a { */
} sheaf_json_cursor;

/* Gives the first byte of the next token, or 0 at the end. */
static inline char sheaf_json_peek(sheaf_json_cursor *c) {
    while (c->at < c->end && (*c->at == ' ' || *c->at == '\n' || *c->at == '\r' || *c->at == '\t'))
        c->at++;
    return c->at < c->end && !c->error ? *c->at : '\0';
}

/* Fails with the place and what should have been there. */
bool sheaf_json_expected(sheaf_json_cursor *c, const char *what);

/* Takes a [ or a {, which starts the value of `member`. */
bool sheaf_json_open(sheaf_json_cursor *c, char bracket, const char *member);
/* Moves to an array's next element, or else past its end. */
bool sheaf_json_next_element(sheaf_json_cursor *c);
/* Moves to the value of an object's next member and gives its key, or else moves past its end. */
bool sheaf_json_next_member(sheaf_json_cursor *c, sheaf_cell *key);

/* A string, as it is and as a cell. Both borrow from the JSON where they can. */
bool sheaf_json_string(sheaf_json_cursor *c, const char *member, sheaf_cell *text);
bool sheaf_json_text(sheaf_json_cursor *c, const char *member, sheaf_cell *cell);
/* A copy of a string, with a NUL at its end. */
const char *sheaf_json_name(sheaf_json_cursor *c, const char *member);

/* Takes `word`, such as null, if it comes next. */
bool sheaf_json_take_word(sheaf_json_cursor *c, const char *word);
/* Gives a number's own text. */
bool sheaf_json_number(sheaf_json_cursor *c, const char *member, sheaf_cell *text);
bool sheaf_json_size(sheaf_json_cursor *c, const char *member, int64_t *size);
bool sheaf_json_boolean(sheaf_json_cursor *c, const char *member, bool *truth);

/* Checks any value, and passes over it. */
bool sheaf_json_skip(sheaf_json_cursor *c);
