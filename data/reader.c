#include "data/reader.h"

#include <string.h>

#include "data/text/window.h"

/* Pieces do not depend on the number of threads, so neither does anything summed over them. */
enum { PIECE_BYTES = 1 << 20 };

typedef struct {
    sheaf_reader *reader;
    sheaf_window *window;
    size_t point_line, comma_line;
} position;

static gint by_line(gconstpointer x, gconstpointer y) {
    const sheaf_bad_row *a = x;
    const sheaf_bad_row *b = y;
    return (a->line > b->line) - (a->line < b->line);
}

/* Moves the rows that fail the check to the bad ones. */
static void screen_rows(const sheaf_reader *reader, sheaf_piece *piece) {
    sheaf_row_check *check = reader->check;
    g_autofree char *objection =
        check && piece->rows ? check->object_to(check, piece->data->data, piece->rows) : NULL;
    if (!objection) return;
    size_t stride = piece->layout.stride;
    size_t kept = 0;
    for (size_t i = 0; i < piece->rows && (int64_t)(i - kept) <= reader->options->max_bad_rows;
         i++) {
        const guint8 *row = piece->data->data + i * stride;
        sheaf_bad_row bad = {g_array_index(piece->row_lines, size_t, i),
                             check->object_to(check, row, 1)};
        if (bad.cause)
            g_array_append_val(piece->bad, bad);
        else
            memmove(piece->data->data + kept++ * stride, row, stride);
    }
    piece->rows = kept;
    g_array_sort(piece->bad, by_line);
}

static bool report_bad_rows(const position *p, const sheaf_piece *piece, GError **error) {
    sheaf_reader *reader = p->reader;
    int64_t most = reader->options->max_bad_rows;
    for (guint i = 0; i < piece->bad->len; i++) {
        const sheaf_bad_row *bad = &g_array_index(piece->bad, sheaf_bad_row, i);
        g_autofree char *what =
            g_strdup_printf("%s:%zu: %s", p->window->path, p->window->line + bad->line, bad->cause);
        if (++reader->bad_rows > most)
            return sheaf_refuse(error, "%s%s", what,
                                most ? " (one more bad row than data.max_bad_rows allows)" : "");
        g_autofree char *warning = g_strconcat(what, "; row skipped", NULL);
        reader->warn(warning);
    }
    return true;
}

/* Where 1,5 is one and a half, 1.234 may be a thousand and more. */
static bool check_decimal_marks(position *p, const sheaf_piece *piece, GError **error) {
    if (!p->point_line && piece->point_line)
        p->point_line = p->window->line + piece->point_line - 1;
    if (!p->comma_line && piece->comma_line)
        p->comma_line = p->window->line + piece->comma_line - 1;
    return !p->point_line || !p->comma_line ||
           sheaf_refuse(error,
                        "%s:%zu: a number has a point, but one on line %zu has a comma; save the "
                        "file with one decimal mark and no thousands separator",
                        p->window->path, p->point_line, p->comma_line);
}

static gpointer parse_piece(gpointer piece) {
    sheaf_piece_parse(piece);
    return NULL;
}

/* Parses the next few pieces at once. Each assumes that a record starts where a line does. */
static void parse_wave(const sheaf_window *w, const GPtrArray *pieces) {
    g_autoptr(GPtrArray) threads = g_ptr_array_new();
    const char *start = w->at;
    for (guint i = 0; i < pieces->len; i++) {
        sheaf_piece *piece = pieces->pdata[i];
        piece->text_end = w->end;
        piece->more = w->more;
        piece->start = start;
        piece->limit = start = sheaf_next_line(start + MIN(w->end - start, PIECE_BYTES), w->end);
        if (i && piece->start < w->end)
            g_ptr_array_add(threads, g_thread_new("parse", parse_piece, piece));
    }
    sheaf_piece_parse(pieces->pdata[0]);
    for (guint i = 0; i < threads->len; i++) g_thread_join(threads->pdata[i]);
}

/* A quoted line break across two pieces voids the rest of the wave. */
static bool take_wave(position *p, const GPtrArray *pieces, sheaf_row_sink sink, void *data,
                      GError **error) {
    sheaf_window *w = p->window;
    for (guint i = 0; i < pieces->len && w->at < w->end; i++) {
        sheaf_piece *piece = pieces->pdata[i];
        if (piece->start != w->at) break;
        screen_rows(p->reader, piece);
        if (!report_bad_rows(p, piece, error) || !check_decimal_marks(p, piece, error))
            return sheaf_window_explain(w, error);
        if (!sink(piece, data, error) ||
            (piece->spellings && !sheaf_spellings_add(p->reader->spellings, piece->finds, error)))
            return false;
        w->at = piece->end;
        w->line += piece->lines;
    }
    return true;
}

/* A row past the limit of length may end beyond the text in view. */
static bool skip_rest_of_line(sheaf_window *w, GError **error) {
    for (bool cut = w->at == w->end && w->end[-1] != '\n'; cut && w->more;) {
        bool after_cr = w->end[-1] == '\r';
        if (!sheaf_window_show(w, PIECE_BYTES, error)) return false;
        w->at =
            after_cr ? w->at + (w->at < w->end && *w->at == '\n') : sheaf_next_line(w->at, w->end);
        cut = !after_cr && w->more && w->at == w->end && w->end[-1] != '\n';
    }
    return true;
}

static bool read_rows(position *p, const GPtrArray *pieces, sheaf_row_sink sink, void *data,
                      GError **error) {
    sheaf_window *w = p->window;
    for (size_t wanted = (size_t)(pieces->len + 1) * PIECE_BYTES; w->at < w->end || w->more;) {
        if (!sheaf_window_show(w, wanted, error)) return false;
        const char *before = w->at;
        parse_wave(w, pieces);
        if (!take_wave(p, pieces, sink, data, error)) return false;
        if (w->at == before)
            wanted = MAX(wanted, 2 * (size_t)(w->end - w->at));
        else if (!skip_rest_of_line(w, error))
            return false;
    }
    return true;
}

bool sheaf_reader_read(sheaf_reader *reader, const char *path, sheaf_row_sink sink, void *data,
                       GError **error) {
    g_autoptr(sheaf_window) w =
        sheaf_window_open(path, reader->options->encoding, SHEAF_TOP_LINES, error);
    if (!w) return false;
    g_autoptr(sheaf_header) header = sheaf_header_read(w->at, sheaf_window_whole_lines(w),
                                                       reader->options, reader->labelled, error);
    if (!header) {
        g_prefix_error(error, "%s:", path);
        return sheaf_window_explain(w, error);
    }
    g_autoptr(GPtrArray) pieces = g_ptr_array_new_with_free_func((GDestroyNotify)sheaf_piece_free);
    for (int i = 0; i < reader->threads; i++)
        g_ptr_array_add(pieces, sheaf_piece_new(reader->options, header, reader->spellings));
    w->at = header->rows;
    w->line = header->first_line;
    return read_rows(&(position){reader, w, 0, 0}, pieces, sink, data, error);
}
