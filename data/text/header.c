#include "data/text/header.h"

#include <string.h>

#include "data/formats/columns.h"
#include "data/text/comments.h"
#include "data/text/overhang.h"

/* Where two fit alike, the earlier wins. */
static const char *const delimiters[] = {"\t", ",", ";", "|", "::", "\x01", " "};

typedef struct {
    const char *text, *end;
    const sheaf_read_request *request;
    bool lenient; /* as sheaf_header has it */
    sheaf_dialect dialects[G_N_ELEMENTS(delimiters)];
    size_t dialect_count;
    size_t wanted; /* columns that the request names */
} search;

/* One reading of the file's top. */
typedef struct {
    const sheaf_dialect *dialect;
    GStrv names;
    const char *rows;
    size_t line, first_line, score;
} reading;

/* Takes the record at `at` as the header if it names more wanted columns than any before it. */
static sheaf_record try_header(const search *s, const sheaf_dialect *dialect, const char *at,
                               size_t line, reading *best) {
    sheaf_record record;
    g_auto(GStrv) names = sheaf_record_texts(dialect, at, s->end, &record);
    g_autofree int *found = g_new(int, s->wanted + 1);
    size_t score = sheaf_columns_match(s->request->columns, names, found);
    if (record.empty || (best->names && score <= best->score)) return record;
    g_strfreev(best->names);
    *best = (reading){.dialect = dialect,
                      .names = g_steal_pointer(&names),
                      .rows = record.end,
                      .line = line,
                      .first_line = line + record.lines,
                      .score = score};
    return record;
}

/* numpy writes the header as a comment, so each line is also tried without a comment's mark. */
static bool find_header(const search *s, reading *best, GError **error) {
    for (const sheaf_dialect *d = s->dialects; d < s->dialects + s->dialect_count; d++) {
        const char *at = s->text;
        size_t line = 1;
        for (int seen = 0; at < s->end && seen < SHEAF_TOP_RECORDS && best->score < s->wanted;) {
            const char *text = s->lenient ? sheaf_past_comment_mark(at, s->end) : at;
            if (text != at) try_header(s, d, text, line, best);
            sheaf_record record = try_header(s, d, at, line, best);
            if ((record.cells > SHEAF_MOST_COLUMNS && !d->aligned) ||
                record.end - at > SHEAF_LONGEST_RECORD)
                return sheaf_refuse(error, "%zu: the line passes the limit of %d columns or 16 MiB",
                                    line, SHEAF_MOST_COLUMNS);
            seen += !record.empty && text == at;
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

static size_t rows_with_cells(const search *s, const sheaf_dialect *dialect, const char *at,
                              size_t cells) {
    size_t votes = 0;
    for (int seen = 0; at < s->end && seen < SHEAF_TOP_RECORDS;) {
        sheaf_record record = sheaf_record_split(dialect, at, s->end, NULL, 0);
        /* Where no row fits, the delimiter that at least occurs gives the more useful errors. */
        if (!record.empty && record.cells == cells)
            votes += SHEAF_TOP_RECORDS + 1;
        else if (!record.empty && !dialect->aligned)
            votes += record.cells > 1;
        seen += !record.empty;
        at = record.end;
    }
    /* Cells between other delimiters often have spaces. */
    return dialect->aligned ? votes * 3 / 4 : votes;
}

/* Moves past the comments that open a file without a header. */
static void skip_comments(const search *s, reading *r) {
    for (const char *at = r->rows; at < s->end && sheaf_is_sure_comment(at, s->end); at = r->rows) {
        r->rows = sheaf_next_line(at, s->end);
        r->first_line++;
    }
}

static void fit_columns(const search *s, reading *best) {
    *best = (reading){.dialect = s->dialects,
                      .names = listed_columns(s->request, ALL_COLUMNS),
                      .rows = s->text,
                      .line = 1,
                      .first_line = 1};
    if (s->lenient) skip_comments(s, best);
    for (variant v = ALL_COLUMNS; v < VARIANTS; v++)
        for (const sheaf_dialect *d = s->dialects; d < s->dialects + s->dialect_count; d++) {
            g_auto(GStrv) names = listed_columns(s->request, v);
            size_t score = rows_with_cells(s, d, best->rows, g_strv_length(names));
            if (score <= best->score) continue;
            g_strfreev(best->names);
            best->names = g_steal_pointer(&names);
            best->dialect = d;
            best->score = score;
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

static void choose_dialects(search *s) {
    enum { DELIMITERS_OF_RULES_1 = 5 };
    const char *given = s->request->options->delimiter;
    s->dialect_count = given ? 1 : s->lenient ? G_N_ELEMENTS(delimiters) : DELIMITERS_OF_RULES_1;
    for (size_t i = 0; i < s->dialect_count; i++)
        s->dialects[i] = given ? sheaf_dialect_of(given) : sheaf_dialect_found(delimiters[i]);
}

/* Allows for a rule under the header, and for rows that are a cell wider or narrower than it. */
static void fit_rows(const search *s, const reading *r, sheaf_header *header) {
    if (r->first_line > 1 && sheaf_is_rule(header->rows, s->end)) {
        header->rows = sheaf_next_line(header->rows, s->end);
        header->first_line++;
    }
    switch (sheaf_overhang_of(r->dialect, r->names, header->rows, s->end)) {
    case SHEAF_ROW_NAMES:
        if (s->request->options->columns) return;
        for (size_t i = 0; i < header->wanted; i++) header->places[i] += header->places[i] >= 0;
        header->cells++;
        return;
    case SHEAF_ROWS_END_WITH_DELIMITER:
        header->ends_with_delimiter = true;
        header->cells++;
        return;
    case SHEAF_HEADER_ENDS_WITH_DELIMITER:
        header->cells--;
        return;
    default:
        return;
    }
}

sheaf_header *sheaf_header_read(const char *text, const char *end,
                                const sheaf_read_request *request, GError **error) {
    search s = {.text = text,
                .end = end,
                .request = request,
                .lenient = request->rules != SHEAF_CELL_RULES_1,
                .wanted = g_strv_length((GStrv)request->columns)};
    choose_dialects(&s);
    reading best = {0};
    bool within_limits = find_header(&s, &best, error);
    /* A header that names every column is believed even when data.columns says there is none,
     * unless the names are numbers, which a row could hold by chance. */
    if (within_limits && request->options->columns &&
        (best.score < MAX(required_columns(request), 1) || !has_word(request->columns))) {
        g_strfreev(best.names);
        fit_columns(&s, &best);
    }
    g_auto(GStrv) names = best.names;
    if (!within_limits) return NULL;
    g_autoptr(sheaf_header) header = g_new(sheaf_header, 1);
    *header = (sheaf_header){.dialect = sheaf_dialect_of(","),
                             .lenient = s.lenient,
                             .rows = end,
                             .first_line = 1,
                             .wanted = s.wanted,
                             .places = g_new0(int, s.wanted + 1),
                             .defaults = request->defaults};
    if (!names) return g_steal_pointer(&header); /* the file is empty */
    sheaf_columns_match(request->columns, names, header->places);
    if (!check_found(&s, &best, header->places, error)) return NULL;
    header->dialect = *best.dialect;
    header->cells = g_strv_length(names);
    header->rows = best.rows;
    header->first_line = best.first_line;
    if (s.lenient) fit_rows(&s, &best, header);
    return g_steal_pointer(&header);
}

void sheaf_header_free(sheaf_header *header) {
    if (!header) return;
    g_free(header->places);
    g_free(header);
}
