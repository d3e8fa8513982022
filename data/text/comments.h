/* Lines among delimited text that are no rows. A row may start as a comment does, so the caller
 * also looks at whether the line has a row's number of cells. */
#pragma once

#include <stdbool.h>

/* Where the line's text starts, after any of the marks # % @ // and the spaces behind it. */
const char *sheaf_past_comment_mark(const char *at, const char *end);

/* Whether the line starts as hardly any row does: with "# ", "##", "% ", "%%" or "// ", or as the
 * sep= line that tells Excel the delimiter. */
bool sheaf_is_sure_comment(const char *at, const char *end);

/* Whether the line is the dashes that a database's shell draws under a header. */
bool sheaf_is_rule(const char *at, const char *end);
