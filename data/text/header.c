#include "data/text/header.h"

#include <string.h>

#include "base/text.h"

const char *const sheaf_delimiters[] = {"\t", ",", ";", "|", "::", NULL};

typedef struct {
    const char *text, *end;
    const sheaf_data_options *options;
    const char *const *delimiters;
    GPtrArray *wanted; /* the features' names, then those of label and weight if they are read */
    sheaf_cell *cells;
} search;

/* One reading of the file's top. */
typedef struct {
    const char *delimiter;
    GStrv names;
    const char *rows;
    size_t line, first_line, score;
} reading;

static char *folded(const char *name) {
    g_autofree char *valid = g_utf8_make_valid(name, -1);
    return g_utf8_casefold(g_strstrip(valid), -1);
}

static GStrv names_of(const search *s, size_t count) {
    g_autoptr(GString) scratch = g_string_new(NULL);
    GStrv names = g_new0(char *, count + 1);
    for (size_t i = 0; i < count; i++) {
        sheaf_cell cell = sheaf_cell_plain(s->cells[i], scratch);
        names[i] = g_utf8_make_valid(cell.text, cell.length);
    }
    return names;
}

enum { TWICE = -2 };

static void index_name(GHashTable *index, char *name, int cell) {
    bool again = g_hash_table_contains(index, name);
    g_hash_table_insert(index, name, GINT_TO_POINTER(again ? TWICE : cell));
}

/* Finds each wanted name: as it is spelled, or else in another letter case. Gives how many are
 * there, and fills `found` with cell numbers, SHEAF_NO_COLUMN or TWICE. */
static size_t match(const search *s, char *const *names, int *found) {
    g_autoptr(GHashTable) exact = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) loose = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (int i = 0; names[i]; i++) {
        index_name(exact, names[i], i);
        index_name(loose, folded(names[i]), i);
    }
    size_t count = 0;
    for (guint i = 0; i < s->wanted->len; i++) {
        g_autofree char *fold = folded(s->wanted->pdata[i]);
        gpointer cell = NULL;
        bool there = g_hash_table_lookup_extended(exact, s->wanted->pdata[i], NULL, &cell) ||
                     g_hash_table_lookup_extended(loose, fold, NULL, &cell);
        count += there;
        found[i] = there ? GPOINTER_TO_INT(cell) : SHEAF_NO_COLUMN;
    }
    return count;
}

/* Keeps the record that names the most wanted columns, under any delimiter; the earliest of equals.
 */
static bool find_header(const search *s, reading *best, int *found, GError **error) {
    for (const char *const *delimiter = s->delimiters; *delimiter; delimiter++) {
        sheaf_dialect dialect = sheaf_dialect_of(*delimiter);
        const char *at = s->text;
        size_t line = 1;
        for (int seen = 0;
             at < s->end && seen < SHEAF_TOP_RECORDS && best->score < s->wanted->len;) {
            sheaf_record record =
                sheaf_record_split(&dialect, at, s->end, s->cells, SHEAF_MOST_COLUMNS);
            if (record.cells > SHEAF_MOST_COLUMNS || record.end - at > SHEAF_LONGEST_RECORD)
                return sheaf_refuse(error, "%zu: the line passes the limit of %d columns or 16 MiB",
                                    line, SHEAF_MOST_COLUMNS);
            g_auto(GStrv) names = names_of(s, record.cells);
            size_t score = match(s, names, found);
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

/* data.columns, without the label and the weight if `dropped` is 1, and without just the label
 * if 2. */
static GStrv listed_columns(const sheaf_data_options *options, int dropped) {
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    for (GStrv name = options->columns; *name; name++)
        if (!(dropped && !strcmp(*name, options->label)) &&
            !(dropped == 1 && !g_strcmp0(*name, options->weight)))
            g_strv_builder_add(names, *name);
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

static void fit_columns(const search *s, bool labelled, reading *best) {
    *best = (reading){s->delimiters[0], listed_columns(s->options, 0), s->text, 1, 1, 0};
    for (int dropped = 0; dropped < (labelled ? 1 : 3); dropped++)
        for (const char *const *delimiter = s->delimiters; *delimiter; delimiter++) {
            g_auto(GStrv) names = listed_columns(s->options, dropped);
            size_t score = rows_with_cells(s, *delimiter, g_strv_length(names));
            if (score <= best->score) continue;
            g_strfreev(best->names);
            *best = (reading){*delimiter, g_steal_pointer(&names), s->text, 1, 1, score};
        }
}

static const char *explain_no_header(const search *s) {
    size_t length = (size_t)(s->end - s->text);
    if (memchr(s->text, '\0', length)) return "the file is binary, but Sheaf reads only text";
    if (length > 1 && (!memcmp(s->text, "{\"", 2) || !memcmp(s->text, "[{", 2)))
        return "the file looks like JSON, so save its rows as CSV";
    return "if the file has no header, list its columns in data.columns";
}

static bool check_found(const search *s, const reading *r, const int *found, GError **error) {
    for (guint i = 0; i < s->wanted->len; i++) {
        const char *name = s->wanted->pdata[i];
        if (found[i] == TWICE)
            return sheaf_refuse(error, "%zu: two columns are named \"%s\"", r->line, name);
        if (found[i] != SHEAF_NO_COLUMN) continue;
        if (!r->score)
            return sheaf_refuse(error, "%zu: no header names the column \"%s\"; %s", r->line, name,
                                explain_no_header(s));
        g_autofree char *hint =
            sheaf_text_suggest("; the nearest is ", name, (const char *const *)r->names, "");
        return sheaf_refuse(error, "%zu: the header has no column \"%s\"%s", r->line, name, hint);
    }
    return true;
}

static bool has_word(const GPtrArray *names) {
    for (guint i = 0; i < names->len; i++)
        if (!g_ascii_isdigit(*(const char *)names->pdata[i])) return true;
    return false;
}

static GPtrArray *wanted_names(const sheaf_data_options *options, bool labelled) {
    GPtrArray *wanted = g_ptr_array_new();
    GStrv lists[] = {options->categorical, options->numeric, options->multi_hot};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        for (GStrv name = lists[i]; *name; name++) g_ptr_array_add(wanted, *name);
    if (labelled) g_ptr_array_add(wanted, options->label);
    if (labelled && options->weight) g_ptr_array_add(wanted, options->weight);
    return wanted;
}

sheaf_header *sheaf_header_read(const char *text, const char *end,
                                const sheaf_data_options *options, bool labelled, GError **error) {
    if (options->format != SHEAF_DELIMITED) {
        sheaf_header none = {sheaf_dialect_of(" "), 0,   text, 1, labelled ? 0 : SHEAF_NO_COLUMN,
                             SHEAF_NO_COLUMN,       NULL};
        return g_memdup2(&none, sizeof none);
    }
    g_autoptr(GPtrArray) wanted = wanted_names(options, labelled);
    g_autofree sheaf_cell *cells = g_new(sheaf_cell, SHEAF_MOST_COLUMNS);
    g_autofree int *found = g_new0(int, wanted->len + 1);
    const char *given[] = {options->delimiter, NULL};
    search s = {text, end, options, *given ? given : sheaf_delimiters, wanted, cells};

    reading best = {0};
    bool within_limits = find_header(&s, &best, found, error);
    /* A header that names every column is believed even when data.columns says there is none,
     * unless the names are numbers, which a row could hold by chance. */
    if (within_limits && options->columns && (best.score < wanted->len || !has_word(wanted))) {
        g_strfreev(best.names);
        fit_columns(&s, labelled, &best);
    }
    g_auto(GStrv) names = best.names;
    if (!within_limits) return NULL;
    sheaf_header header = {sheaf_dialect_of(","), 0,   end, 1, SHEAF_NO_COLUMN,
                           SHEAF_NO_COLUMN,       NULL};
    if (names) { /* otherwise the file is empty */
        match(&s, names, found);
        if (!check_found(&s, &best, found, error)) return NULL;
        header.dialect = sheaf_dialect_of(best.delimiter);
        header.cells = g_strv_length(names);
        header.rows = best.rows;
        header.first_line = best.first_line;
    }
    if (labelled && options->weight) header.weight = found[wanted->len - 1];
    if (labelled) header.label = found[wanted->len - (options->weight ? 2 : 1)];
    header.features = g_steal_pointer(&found);
    return g_memdup2(&header, sizeof header);
}

void sheaf_header_free(sheaf_header *header) {
    if (!header) return;
    g_free(header->features);
    g_free(header);
}
