#include "data/guess/sample.h"

#include "data/files.h"
#include "data/formats/columns.h"
#include "data/guess/collector.h"
#include "data/guess/top.h"
#include "data/text/header.h"

enum {
    MOST_BYTES = 64 << 20,
    MOST_CELLS = 6000000,
    MOST_FILES = 64,
    BYTES_TO_MEASURE = 4 << 20,
};

static void column_free(gpointer data) {
    sheaf_sample_column *column = data;
    g_free(column->name);
    g_ptr_array_unref(column->texts);
    g_array_unref(column->codes);
    g_free(column);
}

static sheaf_sample *empty_sample(const char *encoding) {
    sheaf_sample *s = g_new(sheaf_sample, 1);
    *s = (sheaf_sample){.options.encoding = g_strdup(encoding),
                        .columns = g_ptr_array_new_with_free_func(column_free),
                        .texts = g_string_chunk_new(1 << 16)};
    return s;
}

static sheaf_sample_column *add_column(sheaf_sample *s, const char *name) {
    sheaf_sample_column *column = g_new(sheaf_sample_column, 1);
    *column = (sheaf_sample_column){.name = g_strdup(name),
                                    .texts = g_ptr_array_new(),
                                    .codes = g_array_new(false, false, sizeof(guint32))};
    g_ptr_array_add(s->columns, column);
    return column;
}

/* It borrows the names. */
static char **names_of(const sheaf_sample *s) {
    char **names = g_new0(char *, s->columns->len + 1);
    for (guint i = 0; i < s->columns->len; i++) names[i] = sheaf_sample_at(s, i)->name;
    return names;
}

static double bytes_in(const char *path) {
    FILE *file = sheaf_files_open(path, NULL);
    double bytes = file && !fseeko(file, 0, SEEK_END) ? (double)ftello(file) : 0;
    if (file) fclose(file);
    return bytes;
}

/* From how many lines the top of the file has, and how much of the file that top is. */
static double estimate_lines(sheaf_window *w) {
    double lines = 0;
    if (!sheaf_window_show(w, BYTES_TO_MEASURE, NULL)) return 0;
    for (const char *at = w->at; at < w->end; at = sheaf_next_line(at, w->end)) lines++;
    return lines / MAX(sheaf_unpacker_progress(w->unpacker), 1e-9);
}

static bool is_blank(const sheaf_window *w) {
    for (const char *at = w->at; at < w->end; at++)
        if (!g_ascii_isspace(*at)) return false;
    return true;
}

/* A label that a folder's name gives is none of the file's columns. */
static bool find_text_columns(sheaf_sample *s, const sheaf_window *w, const char *label,
                              bool labelled_by_folder, GError **error) {
    sheaf_top top = {0};
    bool read = is_blank(w) || sheaf_top_read(w, labelled_by_folder ? "1" : label, &top, error);
    g_auto(GStrv) names = top.names;
    if (top.made_up && labelled_by_folder) g_strlcpy(*names, "c1", strlen(*names) + 1);
    for (GStrv name = names; read && name && *name; name++) add_column(s, *name);
    s->options.format = top.format;
    s->options.columns = top.made_up ? g_steal_pointer(&names) : NULL;
    s->semicolons = top.semicolons;
    s->label = top.label;
    return read;
}

static void add_declared_columns(sheaf_sample *s, const GArray *columns) {
    for (guint i = 0; i < columns->len; i++) {
        const sheaf_declared_column *declared = &g_array_index(columns, sheaf_declared_column, i);
        sheaf_sample_column *column = add_column(s, declared->name);
        column->declared = true;
        column->kind = declared->kind;
        column->list = declared->list;
        if (declared->kind == SHEAF_DECLARED_UNUSABLE)
            column->fault = "no feature can take its type";
    }
}

static void add_partition_columns(sheaf_sample *s, const char *path) {
    g_auto(sheaf_partitions) partitions = sheaf_partitions_of(path);
    for (GStrv key = partitions.keys; key && *key; key++) {
        g_autofree char **names = names_of(s);
        if (!sheaf_columns_match((char *const[]){*key, NULL}, names, &(int){0}))
            add_column(s, *key);
    }
}

/* Takes the columns from one file, unless it is empty, and sets how many rows it seems to have. */
static bool find_columns(sheaf_sample *s, const char *path, const char *label, double *rows,
                         GError **error) {
    const sheaf_format *format = sheaf_format_of(path, &s->options, error);
    g_auto(sheaf_description) description = {.rows = -1};
    if (!format || (format->describe && !format->describe(path, &s->options, &description, error)))
        return false;
    *rows = (double)description.rows;
    g_autoptr(sheaf_window) w = NULL;
    if (!description.columns || description.rows < 0) {
        w = sheaf_window_open(path, s->options.encoding, SHEAF_TOP_LINES, error);
        if (!w) return false;
        *rows = estimate_lines(w);
    }
    g_auto(sheaf_partitions) partitions = sheaf_partitions_of(path);
    bool labelled_by_folder = label && g_strv_contains((const char *const *)partitions.keys, label);
    if (description.columns)
        add_declared_columns(s, description.columns);
    else if (!find_text_columns(s, w, label, labelled_by_folder, error))
        return false;
    if (!s->columns->len || s->options.format) return true;
    add_partition_columns(s, path);
    g_autofree char **names = names_of(s);
    return (!description.columns && !labelled_by_folder) ||
           sheaf_find_label(path, names, label, &s->label, error);
}

/* Whether the format refuses most of the top rows, when it is asked for just these columns. */
static bool is_unreadable(const sheaf_sample *s, const char *path, guint from, guint to) {
    enum { CELLS = 4000 };
    g_autoptr(sheaf_sample) trial = empty_sample(s->options.encoding);
    for (guint i = from; i < to; i++)
        add_column(trial, sheaf_sample_at(s, i)->name)->fault = sheaf_sample_at(s, i)->fault;
    g_autoptr(sheaf_collector) collector = sheaf_collector_new(trial);
    return sheaf_collector_read(collector, path, CELLS, MOST_BYTES, NULL) &&
           trial->bad_rows > trial->rows;
}

/* A typed file may declare images or other bytes as it does text. */
static void find_binary_columns(sheaf_sample *s, const char *path) {
    if (!sheaf_sample_at(s, 0)->declared || !is_unreadable(s, path, 0, s->columns->len)) return;
    for (guint i = 0; i < s->columns->len; i++) {
        sheaf_sample_column *column = sheaf_sample_at(s, i);
        if (i != s->label && !column->fault && is_unreadable(s, path, i, i + 1))
            column->fault = "its cells are neither text nor numbers";
    }
}

/* A job can only ask for a column by a name that it alone has. */
static bool find_faults(sheaf_sample *s, const char *path, GError **error) {
    g_autofree char **names = names_of(s);
    g_autofree int *found = g_new(int, s->columns->len);
    sheaf_columns_match(names, names, found);
    for (guint i = 0; i < s->columns->len; i++) {
        sheaf_sample_column *column = sheaf_sample_at(s, i);
        if (found[i] == SHEAF_TWO_COLUMNS) column->fault = "two columns have its name";
        if (!*column->name) column->fault = "it has no name";
    }
    find_binary_columns(s, path);
    const char *fault = sheaf_sample_at(s, s->label)->fault;
    return !fault || sheaf_refuse(error, "%s: column %zu cannot be the label, as %s", path,
                                  s->label + 1, fault);
}

/* Files often differ by day or by label, so the sample is spread over them. */
static bool collect_rows(sheaf_sample *s, char *const *files, GError **error) {
    size_t count = g_strv_length((GStrv)files);
    size_t chosen = MIN(count, MOST_FILES);
    g_autoptr(sheaf_collector) collector = sheaf_collector_new(s);
    s->whole = chosen == count;
    for (size_t i = 0; i < chosen; i++) {
        const char *path = files[chosen > 1 ? i * (count - 1) / (chosen - 1) : 0];
        if (!sheaf_collector_read(collector, path, MOST_CELLS / chosen * (i + 1),
                                  MOST_BYTES / chosen * (i + 1), error))
            return false;
    }
    return true;
}

static bool refuse_empty(const sheaf_sample *s, const char *path, GError **error) {
    return s->first_bad_row ? sheaf_refuse(error, "%s", s->first_bad_row)
                            : sheaf_refuse(error, "%s has no rows", path);
}

sheaf_sample *sheaf_sample_new(char *const *files, const char *encoding, const char *label,
                               GError **error) {
    g_autoptr(sheaf_sample) s = empty_sample(encoding);
    double rows_per_byte = 0;
    double bytes = 0;
    for (char *const *path = files; *path; path++) {
        double rows = 0;
        if (!s->columns->len && (!find_columns(s, *path, label, &rows, error) ||
                                 (s->columns->len && !find_faults(s, *path, error))))
            return NULL;
        bytes += bytes_in(*path);
        if (rows > 0) rows_per_byte = rows / MAX(bytes_in(*path), 1);
    }
    if (s->columns->len && !collect_rows(s, files, error)) return NULL;
    s->total_rows = s->whole ? (double)s->rows : MAX((double)s->rows, rows_per_byte * bytes);
    return s->rows || refuse_empty(s, *files, error) ? g_steal_pointer(&s) : NULL;
}

void sheaf_sample_free(sheaf_sample *sample) {
    if (!sample) return;
    g_strfreev(sample->options.columns);
    g_free(sample->options.encoding);
    g_ptr_array_unref(sample->columns);
    g_free(sample->first_bad_row);
    g_string_chunk_free(sample->texts);
    g_free(sample);
}
