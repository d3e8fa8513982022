#include "worker/input/reader.h"

#include <string.h>

#include "graph/base/file.h"

/* Pieces do not depend on the number of threads, so neither does anything summed over them. */
enum { PIECE_BYTES = 1 << 20 };

typedef struct {
    sheaf_reader *reader;
    const char *path;
    const char *at, *end;
    size_t line; /* of `at` */
    size_t point_line, comma_line;
} position;

static bool starts_with(GBytes *text, const char *magic) {
    size_t length = strlen(magic);
    return g_bytes_get_size(text) >= length && !memcmp(g_bytes_get_data(text, NULL), magic, length);
}

static bool is_text(GBytes *text, const char *path, GError **error) {
    if (starts_with(text, "\x1f\x8b") || starts_with(text, "\x28\xb5\x2f\xfd") ||
        starts_with(text, "PK\x03\x04"))
        return sheaf_refuse(error, "%s:1: the file is compressed; unpack it first", path);
    size_t top = MIN(g_bytes_get_size(text), 64);
    return !top || !memchr(g_bytes_get_data(text, NULL), 0, top) ||
           sheaf_refuse(
               error, "%s:1: the text is not UTF-8; name its character set in data.encoding", path);
}

/* Gives the file as UTF-8. */
static GBytes *load_text(const char *path, const char *encoding, GError **error) {
    g_autoptr(GMappedFile) file = sheaf_file_map(path, error);
    if (!file) return NULL;
    gsize size = g_mapped_file_get_length(file);
    if (!encoding || !size) return g_mapped_file_get_bytes(file);
    g_autoptr(GError) cause = NULL;
    gsize read = 0;
    gsize written = 0;
    g_autofree char *text = g_convert(g_mapped_file_get_contents(file), (gssize)size, "UTF-8",
                                      encoding, &read, &written, &cause);
    if (text && read == size) return g_bytes_new_take(g_steal_pointer(&text), written);
    g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT, "%s: byte %zu: reading it as %s: %s", path,
                read, encoding, cause ? cause->message : "it ends within a character");
    return NULL;
}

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
            g_strdup_printf("%s:%zu: %s", p->path, p->line + bad->line, bad->cause);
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
    if (!p->point_line && piece->point_line) p->point_line = p->line + piece->point_line - 1;
    if (!p->comma_line && piece->comma_line) p->comma_line = p->line + piece->comma_line - 1;
    return !p->point_line || !p->comma_line ||
           sheaf_refuse(error,
                        "%s:%zu: a number has a point, but one on line %zu has a comma; save the "
                        "file with one decimal mark and no thousands separator",
                        p->path, p->point_line, p->comma_line);
}

static gpointer parse_piece(gpointer piece) {
    sheaf_piece_parse(piece);
    return NULL;
}

/* Parses the next few pieces at once. Each assumes that a record starts where a line does. */
static void parse_wave(const position *p, const GPtrArray *pieces) {
    g_autoptr(GPtrArray) threads = g_ptr_array_new();
    const char *start = p->at;
    for (guint i = 0; i < pieces->len; i++) {
        sheaf_piece *piece = pieces->pdata[i];
        piece->file_end = p->end;
        piece->start = start;
        piece->limit = start = sheaf_next_line(start + MIN(p->end - start, PIECE_BYTES), p->end);
        if (i && piece->start < p->end)
            g_ptr_array_add(threads, g_thread_new("parse", parse_piece, piece));
    }
    sheaf_piece_parse(pieces->pdata[0]);
    for (guint i = 0; i < threads->len; i++) g_thread_join(threads->pdata[i]);
}

static bool read_rows(position *p, const GPtrArray *pieces, sheaf_row_sink sink, void *data,
                      GError **error) {
    while (p->at < p->end) {
        parse_wave(p, pieces);
        /* A quoted line break across two pieces voids the rest of the wave. */
        for (guint i = 0; i < pieces->len && p->at < p->end; i++) {
            sheaf_piece *piece = pieces->pdata[i];
            if (piece->start != p->at) break;
            screen_rows(p->reader, piece);
            if (!report_bad_rows(p, piece, error) || !check_decimal_marks(p, piece, error) ||
                !sink(piece, data, error))
                return false;
            p->at = piece->end;
            p->line += piece->lines;
        }
    }
    return true;
}

bool sheaf_reader_read(sheaf_reader *reader, const char *path, sheaf_row_sink sink, void *data,
                       GError **error) {
    g_autoptr(GBytes) bytes = load_text(path, reader->options->encoding, error);
    if (!bytes || !is_text(bytes, path, error)) return false;
    if (!g_bytes_get_size(bytes)) return true;
    const char *text = g_bytes_get_data(bytes, NULL);
    const char *end = text + g_bytes_get_size(bytes);
    if (starts_with(bytes, "\ufeff")) text += strlen("\ufeff");
    g_autoptr(sheaf_header) header =
        sheaf_header_read(text, end, reader->options, reader->labelled, error);
    if (!header) {
        g_prefix_error(error, "%s:", path);
        return false;
    }
    g_autoptr(GPtrArray) pieces = g_ptr_array_new_with_free_func((GDestroyNotify)sheaf_piece_free);
    for (int i = 0; i < reader->threads; i++)
        g_ptr_array_add(pieces, sheaf_piece_new(reader->options, header));
    position p = {reader, path, header->rows, end, header->first_line, 0, 0};
    return read_rows(&p, pieces, sink, data, error);
}
