/* Helpers for messages about what the user typed. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Of the NULL-ended `candidates`, the one fewest edits away from `word`; NULL if there is none. */
const char *sheaf_text_nearest(const char *word, const char *const *candidates);

/* The start of `text` in double quotes, with control characters and broken UTF-8 replaced. */
char *sheaf_text_quote(const char *text, size_t length);

/* Valid UTF-8 as a YAML string in double quotes, with all that is not printable escaped. */
char *sheaf_text_yaml(const char *text);
