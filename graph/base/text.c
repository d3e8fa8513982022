#include "graph/base/text.h"

#include <string.h>

enum { LONGEST = 60 }; /* bytes that are compared or shown */

static size_t edit_distance(const char *a, const char *b) {
    size_t length = strnlen(b, LONGEST);
    size_t row[LONGEST + 1];
    for (size_t j = 0; j <= length; j++) row[j] = j;
    for (size_t i = 0; i < LONGEST && a[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t change = diagonal + (g_ascii_tolower(a[i]) != g_ascii_tolower(b[j - 1]));
            diagonal = row[j];
            row[j] = MIN(change, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

const char *sheaf_text_nearest(const char *word, const char *const *candidates) {
    const char *nearest = NULL;
    size_t least = G_MAXSIZE;
    for (; *candidates; candidates++) {
        size_t distance = edit_distance(word, *candidates);
        if (distance < least) nearest = *candidates;
        least = MIN(least, distance);
    }
    return nearest;
}

char *sheaf_text_quote(const char *text, size_t length) {
    g_autofree char *shown = g_utf8_make_valid(text, (gssize)MIN(length, LONGEST));
    for (char *c = shown; *c; c++)
        if (g_ascii_iscntrl(*c)) *c = ' ';
    return g_strdup_printf("\"%s%s\"", shown, length > LONGEST ? "..." : "");
}
