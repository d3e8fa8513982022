#include "data/guess/sample.h"

#include <glib/gstdio.h>

#include "base/text.h"

#include "data/cells/number.h"
#include "data/formats/libsvm.h"
#include "data/text/header.h"
#include "data/text/window.h"

enum { MOST_BYTES = 32 << 20, MOST_CELLS = 4000000, MOST_HEADER_ROWS = 3 };

static const sheaf_format *format_of(const char *at, const char *end) {
    for (sheaf_record line; at < end && (line = sheaf_libsvm_line(at, end)).empty;) at = line.end;
    end = sheaf_next_line(at, end);
    if (sheaf_cell_number(sheaf_libsvm_word(&at, end), &(double){0}, &(char){0}) != SHEAF_NUMBER)
        return &sheaf_format_delimited;
    return sheaf_libsvm_fields(at, end, &sheaf_format_libffm)   ? &sheaf_format_libffm
           : sheaf_libsvm_fields(at, end, &sheaf_format_libsvm) ? &sheaf_format_libsvm
                                                         : &sheaf_format_delimited;
}

/* Gives the commonest number of cells above 1 in the top rows, and sets how many rows have it. */
static size_t usual_width(const char *delimiter, const char *at, const char *end, size_t *votes) {
    sheaf_dialect dialect = sheaf_dialect_of(delimiter);
    size_t widths[SHEAF_TOP_RECORDS];
    size_t usual = 0;
    *votes = 0;
    for (size_t seen = 0; at < end && seen < SHEAF_TOP_RECORDS;) {
        sheaf_record record = sheaf_record_split(&dialect, at, end, NULL, 0);
        at = record.end;
        if (record.empty) continue;
        widths[seen++] = record.problem ? 0 : record.cells;
        size_t alike = 0;
        for (size_t i = 0; i < seen; i++) alike += widths[i] == record.cells && record.cells > 1;
        if (alike && alike >= *votes) usual = record.cells;
        *votes = MAX(*votes, alike);
    }
    return usual;
}

/* Where two fit alike, the one that is less often part of a cell wins. */
static bool choose_delimiter(sheaf_sample *s, const sheaf_window *w, size_t *width,
                             GError **error) {
    static const char *const order[] = {"\t", "::", ";", ",", "|"};
    size_t most = 0;
    for (size_t i = 0, votes = 0; i < G_N_ELEMENTS(order); i++) {
        size_t usual = usual_width(order[i], w->at, sheaf_window_whole_lines(w), &votes);
        if (votes <= most) continue;
        most = votes;
        *width = usual;
        s->delimiter = order[i];
    }
    if (*width > SHEAF_MOST_COLUMNS)
        return sheaf_refuse(error, "%s:1: the rows pass the limit of %d columns", w->path,
                            SHEAF_MOST_COLUMNS);
    return most ||
           sheaf_refuse(error,
                        "%s:1: no row of up to 16 MiB has cells between tabs or , ; | ::", w->path);
}

static sheaf_record next_record(const sheaf_sample *s, const sheaf_dialect *dialect, const char *at,
                                const char *end, sheaf_cell *cells) {
    if (s->format == &sheaf_format_delimited)
        return sheaf_record_split(dialect, at, end, cells, s->names->len);
    sheaf_record record = sheaf_libsvm_line(at, end);
    *cells = sheaf_libsvm_word(&at, record.end);
    record.cells = 1;
    return record;
}

/* A spreadsheet pads a title with empty cells, to the width of its rows. */
static bool is_title(const sheaf_sample *s, sheaf_record record, const sheaf_cell *cells) {
    size_t filled = 0;
    for (size_t i = 0; i < MIN(record.cells, s->names->len); i++) filled += cells[i].length > 0;
    return record.cells != s->names->len || (filled == 1 && record.cells > 1 && cells->length);
}

/* Appends the rows in view. The first may be a header. */
static bool take_rows(sheaf_sample *s, sheaf_window *w, GError **error) {
    sheaf_dialect dialect = sheaf_dialect_of(s->delimiter);
    g_autofree sheaf_cell *cells = g_new0(sheaf_cell, s->names->len);
    const char *end = sheaf_window_whole_lines(w);
    size_t full = 0; /* rows so far */
    bool warned = false;
    for (sheaf_record record; w->at < end && s->cells->len < MOST_CELLS;
         w->at = record.end, w->line += record.lines) {
        record = next_record(s, &dialect, w->at, end, cells);
        if (record.problem && w->more) break;
        if (!g_utf8_validate_len(w->at, (gsize)(record.end - w->at), NULL))
            return sheaf_refuse(
                       error,
                       "%s:%zu: the text is not UTF-8; name its character set with --encoding",
                       w->path, w->line) ||
                   sheaf_window_explain(w, error);
        if (record.empty) continue;
        if (!full && is_title(s, record, cells)) {
            s->titles += record.cells != s->names->len;
        } else if (!record.problem && record.cells == s->names->len) {
            if (full++ >= s->header_rows) g_array_append_vals(s->cells, cells, s->names->len);
        } else if (!warned) {
            g_autofree char *warning = g_strdup_printf(
                "%s:%zu: %s; mend the row, or set data.max_bad_rows", w->path, w->line,
                record.problem ?: "the row has another number of cells than the rest");
            s->warn(warning);
            warned = true;
        }
    }
    s->rows = s->cells->len / s->names->len;
    return true;
}

static char *text_at(const sheaf_sample *s, size_t row, size_t column) {
    g_autoptr(GString) scratch = g_string_new(NULL);
    sheaf_cell cell = sheaf_cell_plain(sheaf_sample_cell(s, row, column), scratch);
    return g_strndup(cell.text, cell.length);
}

/* Gives the column whose cell is `name`, as it is spelled or else in another case, or -1. */
static int column_named(const sheaf_sample *s, size_t row, const char *name) {
    g_autofree char *wanted = g_utf8_casefold(name, -1);
    int loose = -1;
    for (guint i = 0; i < s->names->len; i++) {
        g_autofree char *text = text_at(s, row, i);
        g_autofree char *folded = g_utf8_casefold(text, -1);
        if (g_str_equal(text, name)) return (int)i;
        if (loose < 0 && g_str_equal(folded, wanted)) loose = (int)i;
    }
    return loose;
}

/* A header has words over a column of numbers, or a label that no row has. */
static bool top_row_is_header(const sheaf_sample *s) {
    bool recurs = false;
    g_autofree char *label = text_at(s, 0, s->label);
    for (size_t row = 1; row < s->rows; row++)
        recurs |= sheaf_cell_says(sheaf_sample_cell(s, row, s->label), label);
    for (size_t column = 0; column < s->names->len && !recurs; column++) {
        size_t words = 0;
        for (size_t row = MIN(s->rows, SHEAF_TOP_LINES); row--;) {
            bool word = sheaf_cell_number(sheaf_sample_cell(s, row, column), &(double){0},
                                          &(char){0}) == SHEAF_NOT_A_NUMBER;
            if (!row && word && (!words || column == s->label)) return true;
            words += word;
        }
    }
    return false;
}

static bool find_label(sheaf_sample *s, const char *path, const char *label, GError **error) {
    guint64 position = 0;
    if (!label || !g_utf8_validate(label, -1, NULL))
        return sheaf_refuse(error,
                            "init needs --label COLUMN, which is a name or a position from 1");
    if (g_ascii_string_to_unsigned(label, 10, 1, s->names->len, &position, NULL)) {
        s->label = position - 1;
        s->header_rows = top_row_is_header(s);
        return true;
    }
    int named = -1;
    bool is_number = g_ascii_string_to_unsigned(label, 10, 0, 999, NULL, NULL);
    while (!is_number && named < 0 && s->header_rows < MIN(s->rows, MOST_HEADER_ROWS))
        named = column_named(s, s->header_rows++, label);
    s->label = (size_t)named;
    if (named >= 0) return true;
    g_autoptr(GPtrArray) top = g_ptr_array_new_null_terminated(s->names->len, g_free, true);
    for (guint i = 0; i < s->names->len; i++) g_ptr_array_add(top, text_at(s, 0, i));
    g_autofree char *hint = sheaf_text_suggest("; the nearest in the top row is ", label,
                                               (const char *const *)top->pdata, "");
    return sheaf_refuse(error,
                        "%s: no column is named \"%s\"%s. Give a name, or a position from 1 to %u",
                        path, label, hint, s->names->len);
}

static void name_columns(sheaf_sample *s) {
    for (guint i = 0; i < s->names->len; i++)
        s->names->pdata[i] = s->header_rows  ? text_at(s, s->header_rows - 1, i)
                             : i == s->label ? g_strdup("label")
                                             : g_strdup_printf("c%u", i + 1);
    g_array_remove_range(s->cells, 0, (guint)s->header_rows * s->names->len);
    s->rows -= s->header_rows;
}

static bool take_first(sheaf_sample *s, sheaf_window *w, const char *label, GError **error) {
    size_t width = 1;
    s->format = format_of(w->at, w->end);
    if (s->format == &sheaf_format_delimited && !choose_delimiter(s, w, &width, error)) return false;
    g_ptr_array_set_size(s->names, (gint)width);
    if (!take_rows(s, w, error) || (!s->rows && !sheaf_refuse(error, "%s has no rows", w->path)) ||
        (s->format == &sheaf_format_delimited && !find_label(s, w->path, label, error)))
        return false;
    name_columns(s);
    return true;
}

static bool is_blank(const sheaf_window *w) {
    for (const char *at = w->at; at < w->end; at++)
        if (!g_ascii_isspace(*at)) return false;
    return true;
}

sheaf_sample *sheaf_sample_new(char *const *files, const char *encoding, const char *label,
                               void (*warn)(const char *message), GError **error) {
    g_autoptr(sheaf_sample) s = g_new(sheaf_sample, 1);
    *s = (sheaf_sample){.delimiter = " ",
                        .warn = warn,
                        .names = g_ptr_array_new_with_free_func(g_free),
                        .cells = g_array_new(false, false, sizeof(sheaf_cell)),
                        .texts = g_ptr_array_new_with_free_func(g_free)};
    double all_bytes = 0;
    double sampled_bytes = 1;
    ptrdiff_t left = MOST_BYTES;
    for (char *const *path = files; *path; path++) {
        GStatBuf status = {0};
        g_stat(*path, &status);
        all_bytes += (double)status.st_size;
        if (left <= 0 || s->cells->len >= MOST_CELLS) continue;
        g_autoptr(sheaf_window) w = sheaf_window_open(*path, encoding, SHEAF_TOP_LINES, error);
        if (!w || !sheaf_window_show(w, (size_t)left / 2 + 1, error)) return NULL;
        if (is_blank(w)) continue;
        if (s->names->len ? !take_rows(s, w, error) : !take_first(s, w, label, error)) return NULL;
        left = w->more ? 0 : left - (w->end - w->text);
        sampled_bytes += (double)status.st_size * sheaf_unpacker_progress(w->unpacker) *
                         (double)(w->at - w->text) / (double)(w->end - w->text);
        g_ptr_array_add(s->texts, g_steal_pointer(&w->text));
    }
    s->total_rows = (double)s->rows * all_bytes / sampled_bytes;
    if (s->header_rows) s->titles = 0;
    return s->rows || sheaf_refuse(error, "%s has no rows", *files) ? g_steal_pointer(&s) : NULL;
}

void sheaf_sample_free(sheaf_sample *sample) {
    if (!sample) return;
    g_ptr_array_unref(sample->names);
    g_array_unref(sample->cells);
    g_ptr_array_unref(sample->texts);
    g_free(sample);
}
