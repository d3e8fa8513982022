/* Helpers for messages about what the user typed. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Of the NULL-ended `candidates`, the one that `word` is likeliest a slip for. NULL if none is
 * near: within an edit for every three letters, or the same but for an ending. */
const char *sheaf_text_nearest(const char *word, const char *const *candidates);

/* The nearest candidate in quotes between `lead` and `tail`, or empty text if none is near. */
char *sheaf_text_suggest(const char *lead, const char *word, const char *const *candidates,
                         const char *tail);

/* The start of `text` in double quotes, with control characters and broken UTF-8 replaced. */
char *sheaf_text_quote(const char *text, size_t length);

/* Valid UTF-8 as a YAML string in double quotes, with all that is not printable escaped. */
char *sheaf_text_yaml(const char *text);
