#include "data/text/header.h"

#include <string.h>

#include "data/formats/columns.h"

const char *const sheaf_delimiters[] = {"\t", ",", ";", "|", "::", NULL};

typedef struct {
    const char *text, *end;
    const sheaf_read_request *request;
    const char *const *delimiters;
    size_t wanted; /* columns that the request names */
    sheaf_cell *cells;
} search;

/* One reading of the file's top. */
typedef struct {
    const char *delimiter;
    GStrv names;
    const char *rows;
    size_t line, first_line, score;
} reading;

static GStrv names_of(const search *s, size_t count) {
    g_autoptr(GString) scratch = g_string_new(NULL);
    GStrv names = g_new0(char *, count + 1);
    for (size_t i = 0; i < count; i++) {
        sheaf_cell cell = sheaf_cell_plain(s->cells[i], scratch);
        names[i] = g_utf8_make_valid(cell.text, cell.length);
    }
    return names;
}

/* Keeps the record that names the most wanted columns, under any delimiter; the earliest of equals.
 */
static bool find_header(const search *s, reading *best, int *found, GError **error) {
    for (const char *const *delimiter = s->delimiters; *delimiter; delimiter++) {
        sheaf_dialect dialect = sheaf_dialect_of(*delimiter);
        const char *at = s->text;
        size_t line = 1;
        for (int seen = 0; at < s->end && seen < SHEAF_TOP_RECORDS && best->score < s->wanted;) {
            sheaf_record record =
                sheaf_record_split(&dialect, at, s->end, s->cells, SHEAF_MOST_COLUMNS);
            if (record.cells > SHEAF_MOST_COLUMNS || record.end - at > SHEAF_LONGEST_RECORD)
                return sheaf_refuse(error, "%zu: the line passes the limit of %d columns or 16 MiB",
                                    line, SHEAF_MOST_COLUMNS);
            g_auto(GStrv) names = names_of(s, record.cells);
            size_t score = sheaf_columns_match(s->request->columns, names, found);
            if (!record.empty && (!best->names || score > best->score)) {
                g_strfreev(best->names);
                *best = (reading){*delimiter, g_steal_pointer(&names), record.end,
                                  line,       line + record.lines,     score};
            }
            seen += !record.empty;
            line += record.lines;
            at = record.end;
        }
    }
    return true;
}

typedef enum { ALL_COLUMNS, WITHOUT_LABEL_AND_WEIGHT, WITHOUT_LABEL, VARIANTS } variant;

/* data.columns, less those that the variant drops. A column that is asked for always stays. */
static GStrv listed_columns(const sheaf_read_request *request, variant v) {
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    for (GStrv name = request->options->columns; *name; name++) {
        bool dropped = (v != ALL_COLUMNS && !g_strcmp0(*name, request->label)) ||
                       (v == WITHOUT_LABEL_AND_WEIGHT && !g_strcmp0(*name, request->weight));
        if (!dropped || g_strv_contains((const char *const *)request->columns, *name))
            g_strv_builder_add(names, *name);
    }
    return g_strv_builder_end(names);
}

static size_t rows_with_cells(const search *s, const char *delimiter, size_t cells) {
    sheaf_dialect dialect = sheaf_dialect_of(delimiter);
    size_t votes = 0;
    const char *at = s->text;
    for (int seen = 0; at < s->end && seen < SHEAF_TOP_RECORDS;) {
        sheaf_record record = sheaf_record_split(&dialect, at, s->end, NULL, 0);
        /* Where no row fits, the delimiter that at least occurs gives the more useful errors. */
        if (!record.empty)
            votes += record.cells == cells ? SHEAF_TOP_RECORDS + 1 : record.cells > 1;
        seen += !record.empty;
        at = record.end;
    }
    return votes;
}

static void fit_columns(const search *s, reading *best) {
    *best = (reading){s->delimiters[0], listed_columns(s->request, ALL_COLUMNS), s->text, 1, 1, 0};
    for (variant v = ALL_COLUMNS; v < VARIANTS; v++)
        for (const char *const *delimiter = s->delimiters; *delimiter; delimiter++) {
            g_auto(GStrv) names = listed_columns(s->request, v);
            size_t score = rows_with_cells(s, *delimiter, g_strv_length(names));
            if (score <= best->score) continue;
            g_strfreev(best->names);
            *best = (reading){*delimiter, g_steal_pointer(&names), s->text, 1, 1, score};
        }
}

static const char *explain_no_header(const search *s) {
    size_t length = (size_t)(s->end - s->text);
    if (memchr(s->text, '\0', length)) return "the file is binary, but is not Parquet";
    return "if the file has no header, list its columns in data.columns";
}

static bool check_found(const search *s, const reading *r, const int *found, GError **error) {
    char *const *wanted = s->request->columns;
    if (s->wanted && !r->score && *found == SHEAF_NO_COLUMN &&
        !sheaf_column_has_default(s->request, 0))
        return sheaf_refuse(error, "%zu: no header names the column \"%s\"; %s", r->line, *wanted,
                            explain_no_header(s));
    if (sheaf_columns_check(s->request, r->names, found, "the header", error)) return true;
    g_prefix_error(error, "%zu: ", r->line);
    return false;
}

static bool has_word(char *const *names) {
    for (; *names; names++)
        if (!g_ascii_isdigit(**names)) return true;
    return false;
}

static size_t required_columns(const sheaf_read_request *request) {
    size_t count = 0;
    for (size_t i = 0; request->columns[i]; i++) count += !sheaf_column_has_default(request, i);
    return count;
}

sheaf_header *sheaf_header_read(const char *text, const char *end,
                                const sheaf_read_request *request, GError **error) {
    const sheaf_format_options *options = request->options;
    size_t wanted = g_strv_length((GStrv)request->columns);
    g_autofree sheaf_cell *cells = g_new(sheaf_cell, SHEAF_MOST_COLUMNS);
    g_autofree int *found = g_new0(int, wanted + 1);
    const char *given[] = {options->delimiter, NULL};
    search s = {.text = text,
                .end = end,
                .request = request,
                .delimiters = *given ? given : sheaf_delimiters,
                .wanted = wanted,
                .cells = cells};

    reading best = {0};
    bool within_limits = find_header(&s, &best, found, error);
    /* A header that names every column is believed even when data.columns says there is none,
     * unless the names are numbers, which a row could hold by chance. */
    if (within_limits && options->columns &&
        (best.score < MAX(required_columns(request), 1) || !has_word(request->columns))) {
        g_strfreev(best.names);
        fit_columns(&s, &best);
    }
    g_auto(GStrv) names = best.names;
    if (!within_limits) return NULL;
    sheaf_header header = {
        .dialect = sheaf_dialect_of(","), .rows = end, .first_line = 1, .wanted = wanted};
    if (names) { /* otherwise the file is empty */
        sheaf_columns_match(request->columns, names, found);
        if (!check_found(&s, &best, found, error)) return NULL;
        header.dialect = sheaf_dialect_of(best.delimiter);
        header.cells = g_strv_length(names);
        header.rows = best.rows;
        header.first_line = best.first_line;
    }
    header.defaults = request->defaults;
    header.places = g_steal_pointer(&found);
    return g_memdup2(&header, sizeof header);
}

void sheaf_header_free(sheaf_header *header) {
    if (!header) return;
    g_free(header->places);
    g_free(header);
}
