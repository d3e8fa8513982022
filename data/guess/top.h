/* Works out from the top of a text file how to read it: its format, and its columns' names. */
#pragma once

#include "data/formats/format.h"
#include "data/text/window.h"

typedef struct {
    const sheaf_format *format; /* libsvm or libffm, or NULL for delimited text */
    GStrv names;
    bool made_up; /* the names are, since there is no header */
    bool semicolons;
    size_t label; /* its place in `names` */
} sheaf_top;

/* `label` is a name or a position from 1, and may be NULL for libsvm and libffm. */
bool sheaf_top_read(const sheaf_window *window, const char *label, sheaf_top *top, GError **error);

/* Sets `place` to that of the column that `label` gives by name or by position, among `names`.
 * `path` is for the error. */
bool sheaf_find_label(const char *path, char *const *names, const char *label, size_t *place,
                      GError **error);
