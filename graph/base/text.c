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

char *sheaf_text_yaml(const char *text) {
    GString *out = g_string_new("\"");
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar c = g_utf8_get_char(text);
        if (c == '"' || c == '\\' || c == '\t')
            g_string_append_printf(out, "\\%c", c == '\t' ? 't' : (char)c);
        else if (c == ' ' || (g_unichar_isgraph(c) && !g_unichar_isspace(c)))
            g_string_append_unichar(out, c);
        else
            g_string_append_printf(out, "\\U%08x", c);
    }
    return g_string_free(g_string_append_c(out, '"'), false);
}
