#include "base/text.h"

#include <string.h>

enum {
    LONGEST = 60, /* bytes that are compared or shown */
    LETTERS_PER_SLIP = 3,
    SHORTEST_STEM = 4,
};

static bool same_letter(char a, char b) {
    return g_ascii_tolower(a) == g_ascii_tolower(b);
}

/* An edit adds, drops or changes a letter, or swaps two neighbours. Case does not count. */
static size_t edit_distance(const char *a, const char *b) {
    size_t rows = strnlen(a, LONGEST);
    size_t columns = strnlen(b, LONGEST);
    unsigned char edits[LONGEST + 1][LONGEST + 1];
    for (size_t i = 0; i <= rows; i++) edits[i][0] = (unsigned char)i;
    for (size_t j = 0; j <= columns; j++) edits[0][j] = (unsigned char)j;
    for (size_t i = 1; i <= rows; i++)
        for (size_t j = 1; j <= columns; j++) {
            int least = edits[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]);
            least = MIN(least, MIN(edits[i - 1][j], edits[i][j - 1]) + 1);
            bool swapped = i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                           same_letter(a[i - 2], b[j - 1]);
            edits[i][j] = (unsigned char)(swapped ? MIN(least, edits[i - 2][j - 2] + 1) : least);
        }
    return edits[rows][columns];
}

/* As "batch_size" does "batch", or "evaluate" "eval". */
static bool shares_stem(const char *a, const char *b) {
    size_t stem = MIN(strnlen(a, LONGEST), strnlen(b, LONGEST));
    return stem >= SHORTEST_STEM && !g_ascii_strncasecmp(a, b, stem);
}

const char *sheaf_text_nearest(const char *word, const char *const *candidates) {
    const char *nearest = NULL;
    size_t least = G_MAXSIZE;
    size_t slips = strnlen(word, LONGEST) / LETTERS_PER_SLIP;
    for (; *candidates; candidates++) {
        size_t distance = edit_distance(word, *candidates);
        if (distance >= least || (distance > slips && !shares_stem(word, *candidates))) continue;
        nearest = *candidates;
        least = distance;
    }
    return nearest;
}

char *sheaf_text_suggest(const char *lead, const char *word, const char *const *candidates,
                         const char *tail) {
    const char *nearest = sheaf_text_nearest(word, candidates);
    g_autofree char *quoted = nearest ? sheaf_text_quote(nearest, strlen(nearest)) : NULL;
    return nearest ? g_strconcat(lead, quoted, tail, NULL) : g_strdup("");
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
