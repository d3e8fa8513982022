/* Writes text from a user's file into a job, where it has to stay text. */
#pragma once

#include <glib.h>

/* Appends `before`, the text as a scalar, and `after`. */
void sheaf_yaml_text(GString *yaml, const char *before, const char *text, const char *after);

/* Appends `  key: [texts]` as lines of their own, without ending the last. */
void sheaf_yaml_list(GString *yaml, const char *key, char *const *texts, size_t count);

/* Appends an indented comment, wrapped, in which nothing can end the comment. */
void sheaf_yaml_comment(GString *yaml, const char *indent, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
