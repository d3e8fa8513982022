#include "data/text/window.h"

#include <errno.h>
#include <string.h>

#include "data/text/record.h"
#include "data/text/signature.h"

enum { FIRST_BYTES = 1 << 16, ENCODED_BYTES = 1 << 16, LONGEST_CHARACTER = 16 };

static size_t lines_in_view(const sheaf_window *w) {
    size_t lines = 0;
    for (const char *at = w->at; at < w->end; at++)
        lines += *at == '\n' || (*at == '\r' && (at + 1 == w->end || at[1] != '\n'));
    return lines;
}

/* Reading stopped after the text in view. Gives false. */
static bool locate_failure(const sheaf_window *w, GError **error) {
    g_prefix_error(error, "%s:%zu: ", w->path, w->line + lines_in_view(w));
    return false;
}

static bool read_converted(sheaf_window *w, size_t *filled, GError **error) {
    GByteArray *encoded = w->encoded;
    while (w->more && w->room - *filled >= LONGEST_CHARACTER) {
        size_t held = encoded->len;
        char *in = (char *)g_byte_array_set_size(encoded, ENCODED_BYTES)->data;
        if (!sheaf_unpacker_read(w->unpacker, in, ENCODED_BYTES, &held, error)) return false;
        char *out = w->text + *filled;
        gsize left = held;
        gsize room = w->room - *filled;
        int failure =
            g_iconv(w->converter, held ? &in : NULL, &left, &out, &room) == (gsize)-1 ? errno : 0;
        *filled = w->room - room;
        if (failure == EILSEQ || (failure == EINVAL && held < ENCODED_BYTES))
            return sheaf_refuse(error, "the text is not %s, as data.encoding says", w->encoding);
        g_byte_array_remove_range(g_byte_array_set_size(encoded, (guint)held), 0,
                                  (guint)(held - left));
        w->more = held > 0;
        if (failure == E2BIG) break;
    }
    return true;
}

bool sheaf_window_show(sheaf_window *window, size_t bytes, GError **error) {
    sheaf_window *w = window;
    size_t filled = (size_t)(w->end - w->at);
    if (!w->more || filled >= bytes) return true;
    memmove(w->text, w->at, filled);
    if (w->room < 2 * bytes)
        w->text = g_realloc(w->text, w->room = 2 * bytes); /* so it moves seldom */
    bool read = w->encoding ? read_converted(w, &filled, error)
                            : sheaf_unpacker_read(w->unpacker, w->text, w->room, &filled, error);
    if (!w->encoding) w->more = filled == w->room;
    w->at = w->text;
    w->end = w->text + filled;
    return read || locate_failure(w, error);
}

/* Reads the first bytes, before any conversion, and refuses a known binary format. */
static bool read_head(sheaf_window *w, GError **error) {
    size_t length = 0;
    bool read = sheaf_unpacker_read(w->unpacker, w->text, w->room, &length, error);
    if (w->encoding)
        g_byte_array_append(w->encoded, (const guint8 *)w->text, (guint)length);
    else
        w->end = w->text + length;
    if (!read) return locate_failure(w, error);
    const char *format = sheaf_signature_describe(w->text, length);
    return !format || sheaf_refuse(error, "%s:1: the file is %s", w->path, format);
}

/* Whether the top reads as UTF-16 or UTF-32, with a delimiter or a line break and no NUL. */
static bool has_wide_characters(const char *bytes, size_t length) {
    static const char *const encodings[] = {"UTF-16LE", "UTF-16BE", "UTF-32LE", "UTF-32BE"};
    for (size_t i = 0; i < G_N_ELEMENTS(encodings); i++) {
        gsize converted = 0;
        g_autofree char *text = g_convert(bytes, (gssize)MIN(length, FIRST_BYTES), "UTF-8",
                                          encodings[i], &(gsize){0}, &converted, NULL);
        if (text && strlen(text) == converted && strpbrk(text, "\t\n\r ,;|:")) return true;
    }
    return false;
}

static bool show_top(sheaf_window *w, size_t lines, GError **error) {
    for (size_t bytes = FIRST_BYTES;
         w->more && lines_in_view(w) < lines && bytes <= (size_t)2 * SHEAF_LONGEST_RECORD;
         bytes *= 4)
        if (!sheaf_window_show(w, bytes, error)) return false;
    size_t length = (size_t)(w->end - w->at);
    if (memchr(w->at, 0, MIN(length, 64)))
        return sheaf_refuse(error, "%s:1: %s", w->path,
                            has_wide_characters(w->at, length)
                                ? "the text is not UTF-8; name its character set, such as UTF-16, "
                                  "in data.encoding or with init's --encoding"
                                : "the file is binary, but is not Parquet; save its rows as that "
                                  "or as CSV") ||
               sheaf_window_explain(w, error);
    if (length >= strlen("\ufeff") && !memcmp(w->at, "\ufeff", strlen("\ufeff")))
        w->at += strlen("\ufeff");
    return true;
}

sheaf_window *sheaf_window_open(const char *path, const char *encoding, size_t lines,
                                GError **error) {
    g_autoptr(sheaf_window) w = g_new(sheaf_window, 1);
    *w = (sheaf_window){.path = path, .line = 1, .more = true, .encoded = g_byte_array_new()};
    w->at = w->end = w->text = g_malloc(w->room = SHEAF_SIGNATURE_BYTES);
    w->converter = encoding ? g_iconv_open("UTF-8", encoding) : NULL;
    if ((intptr_t)w->converter == -1) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                    "%s: data.encoding is \"%s\", which `iconv -l` does not list", path, encoding);
        return NULL;
    }
    w->encoding = encoding;
    w->unpacker = sheaf_unpacker_new(path, error);
    return w->unpacker && read_head(w, error) && show_top(w, lines, error) ? g_steal_pointer(&w)
                                                                           : NULL;
}

void sheaf_window_free(sheaf_window *window) {
    if (!window) return;
    if (window->encoding) g_iconv_close(window->converter);
    sheaf_unpacker_free(window->unpacker);
    g_byte_array_unref(window->encoded);
    g_free(window->text);
    g_free(window);
}

/* A CR at the very end may be half of a CRLF. */
const char *sheaf_window_whole_lines(const sheaf_window *window) {
    if (!window->more) return window->end;
    for (const char *at = window->end; at > window->at; at--)
        if (at[-1] == '\n' || (at[-1] == '\r' && at < window->end))
            return window->end - at > SHEAF_LONGEST_RECORD ? window->end : at;
    return window->end;
}

bool sheaf_window_explain(sheaf_window *window, GError **error) {
    GError *damage = NULL;
    if (sheaf_unpacker_check(window->unpacker, &damage)) return false;
    g_clear_error(error);
    g_propagate_prefixed_error(error, damage, "%s: ", window->path);
    return false;
}
