/* One value in a user's file. A typed cell means what its text would: the integer 7, the real 7.0
 * and the text "7" are the same number and the same category. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef enum {
    SHEAF_CELL_TEXT, /* valid UTF-8 without blanks at its ends. A null is empty text */
    SHEAF_CELL_INTEGER,
    SHEAF_CELL_REAL,
    SHEAF_CELL_LIST, /* `length` items, none of which is a list */
    SHEAF_CELL_PAIR, /* an item of a list, whose own two items are an id and its weight */
} sheaf_cell_kind;

typedef struct sheaf_cell {
    union {
        const char *text; /* without a NUL at its end */
        int64_t integer;
        double real;
        const struct sheaf_cell *items;
    };
    uint32_t length;
    guint8 kind; /* a sheaf_cell_kind */
    bool
        escaped; /* the text still has its file's escapes, which a format undoes before it yields */
} sheaf_cell;

/* Which rules give a cell's text its meaning. A run keeps those that it was trained with. */
typedef enum {
    SHEAF_CELL_RULES_1 = 1,
    /* Adds ids in exponent form, lists in brackets, and more spellings of numbers and truths. */
    SHEAF_CELL_RULES_2,
    SHEAF_CELL_RULES_NEWEST = SHEAF_CELL_RULES_2,
} sheaf_cell_rules;

static inline sheaf_cell sheaf_cell_span(const char *text, size_t length) {
    return (sheaf_cell){.text = text, .length = (uint32_t)length};
}

static inline sheaf_cell sheaf_cell_of(const char *text) {
    return sheaf_cell_span(text, strlen(text));
}

static inline sheaf_cell sheaf_cell_of_integer(int64_t integer) {
    return (sheaf_cell){.integer = integer, .kind = SHEAF_CELL_INTEGER};
}

static inline sheaf_cell sheaf_cell_of_real(double real) {
    return (sheaf_cell){.real = real, .kind = SHEAF_CELL_REAL};
}

/* The text in [from, to), without the spaces, tabs and no-break spaces at its ends. */
sheaf_cell sheaf_cell_trim(const char *from, const char *to);

typedef struct {
    char bytes[40];
} sheaf_digits;

/* A number as text, which is put in `digits`: a whole one in plain digits, any other in the fewest
 * that give it back, and NaN as empty text. Any other cell is given back as it is. */
sheaf_cell sheaf_cell_as_text(sheaf_cell cell, sheaf_digits *digits);

/* Appends any cell as text, with a list written as JSON. */
void sheaf_cell_append(GString *out, sheaf_cell cell);
