/* A window that slides over a file's text, as UTF-8, so that memory does not grow with the file. */
#pragma once

#include "data/text/unpack.h"

typedef struct {
    const char *path;
    const char *at, *end; /* the text in view; the caller moves `at` on, */
    size_t line;          /* and this with it, from 1 */
    bool more;            /* the file goes on past `end` */

    sheaf_unpacker *unpacker;
    char *text;
    size_t room;
    const char *encoding;
    GIConv converter;
    GByteArray *encoded; /* read, and not yet converted */
} sheaf_window;

/* Shows the top of the file, past any byte-order mark: `lines` lines, unless they are too long to
 * be rows. `encoding` is NULL for UTF-8. Errors read "path:line: cause". */
sheaf_window *sheaf_window_open(const char *path, const char *encoding, size_t lines,
                                GError **error);
void sheaf_window_free(sheaf_window *window);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_window, sheaf_window_free)

/* Brings `bytes` into view from `at` on, or all that is left. The text may move. */
bool sheaf_window_show(sheaf_window *window, size_t bytes, GError **error);

/* The end of the last whole line in view, if there is one. */
const char *sheaf_window_whole_lines(const sheaf_window *window);

/* Replaces an error about the text if its cause is a damaged archive. Gives false. */
bool sheaf_window_explain(sheaf_window *window, GError **error);
