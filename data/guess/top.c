#include "data/guess/top.h"

#include "base/text.h"
#include "data/cells/number.h"
#include "data/formats/columns.h"
#include "data/formats/libsvm.h"
#include "data/text/comments.h"
#include "data/text/header.h"

enum { RECORDS_IN_VIEW = 4 * SHEAF_TOP_RECORDS };

/* The top records, as one delimiter splits them. */
typedef struct {
    const char *delimiter;
    GPtrArray *records; /* of GStrv */
    GStrv commented;    /* a header behind a comment's mark that names the label, or NULL */
    size_t width;       /* the commonest number of cells above 1 */
    double fit;         /* the share of the records that have it */
} table;

static void table_clear(table *t) {
    g_clear_pointer(&t->records, g_ptr_array_unref);
    g_clear_pointer(&t->commented, g_strfreev);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(table, table_clear)

static bool is_word(const char *text) {
    return sheaf_cell_number(sheaf_cell_of(text), &(double){0}, &(char){0}) == SHEAF_NOT_A_NUMBER;
}

static bool has_only_terms(const char *at, const char *end, const sheaf_format *format) {
    for (sheaf_cell word; (word = sheaf_libsvm_word(&at, end)).length;)
        if (!sheaf_libsvm_fields(word.text, word.text + word.length, format) &&
            (word.length < 4 || memcmp(word.text, "qid:", 4) != 0))
            return false;
    return true;
}

/* Most lines must agree, since one may have just a label, or a time that looks like a term. */
static const sheaf_format *sparse_format_of(const char *at, const char *end) {
    size_t lines = 0;
    size_t libsvm = 0;
    size_t libffm = 0;
    for (const char *next; at < end && lines < SHEAF_TOP_RECORDS; at = next) {
        next = sheaf_next_line(at, end);
        sheaf_cell first = sheaf_libsvm_word(&at, next);
        bool labelled = sheaf_cell_number(first, &(double){0}, &(char){0}) == SHEAF_NUMBER;
        if (!first.length || (labelled && !sheaf_libsvm_word(&(const char *){at}, next).length))
            continue;
        lines++;
        libsvm += labelled && has_only_terms(at, next, &sheaf_format_libsvm);
        libffm += labelled && has_only_terms(at, next, &sheaf_format_libffm);
    }
    if (MAX(libsvm, libffm) * 2 <= lines) return NULL;
    return libffm > libsvm ? &sheaf_format_libffm : &sheaf_format_libsvm;
}

static bool has_name(char *const *names, const char *name) {
    return name && g_utf8_validate(name, -1, NULL) &&
           sheaf_columns_match((char *const[]){(char *)name, NULL}, names, &(int){0});
}

static void measure_width(table *t) {
    size_t most = 0;
    g_autofree size_t *widths = g_new(size_t, t->records->len + 1);
    for (guint i = 0; i < t->records->len; i++) {
        widths[i] = g_strv_length(t->records->pdata[i]);
        size_t alike = 0;
        for (guint k = 0; k <= i; k++) alike += widths[k] == widths[i] && widths[i] > 1;
        if (alike && alike >= most) t->width = widths[i];
        most = MAX(most, alike);
    }
    t->fit = (double)most / MAX(t->records->len, 1);
}

static table split_top(const char *delimiter, const char *at, const char *end, const char *name) {
    table t = {.delimiter = delimiter,
               .records = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev)};
    sheaf_dialect dialect = sheaf_dialect_found(delimiter);
    for (sheaf_record record; at < end && t.records->len < RECORDS_IN_VIEW; at = record.end) {
        const char *text = sheaf_past_comment_mark(at, end);
        g_auto(GStrv) cells = sheaf_record_texts(&dialect, text, end, &record);
        bool comment = text != at && (sheaf_is_sure_comment(at, end) || record.cells == 1);
        if (comment && has_name(cells, name) && record.cells > 1 && !t.records->len) {
            g_strfreev(t.commented);
            t.commented = g_steal_pointer(&cells);
        } else if (!comment && !record.empty && !record.problem) {
            g_ptr_array_add(t.records, sheaf_record_texts(&dialect, at, end, &record));
        }
    }
    measure_width(&t);
    return t;
}

/* R writes a header one name short, and a delimiter may end either the header or the rows. */
static bool is_about_as_wide(const table *t, GStrv names) {
    size_t count = names ? g_strv_length(names) : 0;
    return count > 1 && count + 1 >= t->width && count <= t->width + 1;
}

static GStrv header_naming(const table *t, const char *name) {
    for (guint i = 0; i < MIN(t->records->len, SHEAF_TOP_RECORDS); i++)
        if (is_about_as_wide(t, t->records->pdata[i]) && has_name(t->records->pdata[i], name))
            return t->records->pdata[i];
    return is_about_as_wide(t, t->commented) ? t->commented : NULL;
}

/* Where two fit alike, the one that is less often part of a cell wins. */
static table choose_table(const char *at, const char *end, const char *name) {
    static const char *const order[] = {"\x01", "\t", "::", ";", ",", "|", " "};
    table best = {0};
    double most = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(order); i++) {
        table t = split_top(order[i], at, end, name);
        double score = t.fit * (*order[i] == ' ' ? 0.75 : 1) + (t.fit && header_naming(&t, name));
        if (score > most) {
            table_clear(&best);
            best = t;
            most = score;
        } else {
            table_clear(&t);
        }
    }
    return best;
}

/* How much the cell of the top row speaks for that row being a header; below 0 against it. */
static double header_evidence(const table *t, guint top, size_t column, const char *text,
                              bool is_label) {
    size_t rows = 0;
    size_t words = 0;
    for (guint i = top + 1; i < t->records->len; i++) {
        GStrv cells = t->records->pdata[i];
        if (g_strv_length(cells) != t->width) continue;
        if (*text && sheaf_cell_says(sheaf_cell_of(cells[column]), text)) return -1;
        words += is_word(cells[column]);
        rows++;
    }
    if (!is_word(text)) return *text ? -0.5 : 0;
    return is_label ? 1 + (double)t->width / 4 : words * 10 <= rows;
}

/* pandas numbers the columns of a table that has no names. */
static bool counts_from_zero(GStrv cells) {
    guint count = 0;
    for (cells += !**cells; cells[count]; count++)
        if (!g_ascii_string_to_unsigned(cells[count], 10, count, count, NULL, NULL)) return false;
    return count > 3;
}

/* A spreadsheet pads a title with empty cells, to the width of its rows. */
static bool is_title(const table *t, GStrv cells) {
    size_t filled = 0;
    size_t words = 0;
    for (GStrv cell = cells; *cell; cell++) {
        filled += **cell != 0;
        words += is_word(*cell);
    }
    if (g_strv_length(cells) == t->width) return filled == 1 && words == 1 && **cells;
    return !is_about_as_wide(t, cells) || words < filled;
}

static guint first_row(const table *t) {
    guint top = 0;
    while (top + 1 < t->records->len && is_title(t, t->records->pdata[top])) top++;
    return top;
}

static bool is_header(const table *t, guint row, size_t label) {
    GStrv cells = t->records->pdata[row];
    if (g_strv_length(cells) != t->width) return false;
    double evidence = 0;
    for (size_t i = 0; i < t->width; i++)
        evidence += header_evidence(t, row, i, cells[i], i == label);
    return evidence > 0 || counts_from_zero(cells);
}

/* Gives NULL if the file has no header. */
static GStrv header_above_rows(const table *t, size_t label) {
    guint top = first_row(t);
    if (g_strv_length(t->records->pdata[top]) == t->width)
        return is_header(t, top, label) ? t->records->pdata[top] : NULL;
    return t->records->pdata[top + (top + 1 < t->records->len && is_header(t, top + 1, label))];
}

bool sheaf_find_label(const char *path, char *const *names, const char *label, size_t *place,
                      GError **error) {
    if (!label || !g_utf8_validate(label, -1, NULL))
        return sheaf_refuse(error,
                            "init needs --label COLUMN, which is a name or a position from 1");
    guint count = g_strv_length((GStrv)names);
    guint64 position = 0;
    int named = 0;
    if (g_ascii_string_to_unsigned(label, 10, 1, count, &position, NULL)) {
        *place = position - 1;
        return true;
    }
    sheaf_columns_match((char *const[]){(char *)label, NULL}, names, &named);
    if (named == SHEAF_TWO_COLUMNS)
        return sheaf_refuse(error, "%s: two columns are named \"%s\"", path, label);
    *place = (size_t)named;
    if (named >= 0) return true;
    g_autofree char *hint = sheaf_text_suggest("; the nearest in the top row is ", label,
                                               (const char *const *)names, "");
    return sheaf_refuse(error,
                        "%s: no column is named \"%s\"%s. Give a name, or a position from 1 to %u",
                        path, label, hint, count);
}

static GStrv made_up_names(size_t count, size_t label) {
    GStrv names = g_new0(char *, count + 1);
    for (size_t i = 0; i < count; i++)
        names[i] = i == label ? g_strdup("label") : g_strdup_printf("c%zu", i + 1);
    return names;
}

static bool name_columns(const sheaf_window *w, const table *t, const char *label, sheaf_top *top,
                         GError **error) {
    guint64 position = 0;
    bool by_position = label && g_ascii_string_to_unsigned(label, 10, 1, t->width, &position, NULL);
    GStrv header = by_position ? header_above_rows(t, position - 1)
                               : header_naming(t, label) ?: t->records->pdata[first_row(t)];
    top->made_up = !header;
    top->names = header ? g_strdupv(header) : made_up_names(t->width, position - 1);
    top->semicolons = *t->delimiter == ';';
    return sheaf_find_label(w->path, top->names, label, &top->label, error);
}

bool sheaf_top_read(const sheaf_window *window, const char *label, sheaf_top *top, GError **error) {
    const sheaf_window *w = window;
    const char *end = sheaf_window_whole_lines(w);
    const char *name = label && is_word(label) ? label : NULL;
    g_auto(table) t = choose_table(w->at, end, name);
    *top = (sheaf_top){0};
    if (!t.records || !header_naming(&t, name)) top->format = sparse_format_of(w->at, end);
    if (top->format) {
        top->names = made_up_names(1, 0);
        return true;
    }
    if (!t.records)
        return sheaf_refuse(
            error,
            "%s:1: no row of up to 16 MiB has cells between tabs, spaces or , ; | ::", w->path);
    if (t.width > SHEAF_MOST_COLUMNS)
        return sheaf_refuse(error, "%s:1: the rows pass the limit of %d columns", w->path,
                            SHEAF_MOST_COLUMNS);
    return name_columns(w, &t, label, top, error);
}
