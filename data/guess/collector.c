#include "data/guess/collector.h"

#include "data/cells/number.h"

/* It has one lane, so every piece that it is given is committed. */
struct sheaf_collector {
    sheaf_row_sink sink;
    sheaf_sample *sample;
    GPtrArray *columns; /* those that are read */
    GPtrArray *indices; /* for each, a table from a text to 1 + its code */
    GString *text;
    size_t cells, bytes; /* so far */
    /* Of the file at hand. */
    const char *path;
    size_t most_cells, most_bytes;
    bool full;
    char *cause; /* of the sample's first bad row, until its piece is committed */
    size_t bad_line;
};

/* A format may yield a number as its text, which must not then be put in quotes. */
static void write_cell(GString *out, sheaf_cell cell) {
    bool numbers = cell.kind == SHEAF_CELL_LIST && cell.length;
    for (uint32_t i = 0; numbers && i < cell.length; i++) {
        char mark = 0;
        numbers = sheaf_cell_number(cell.items[i], &(double){0}, &mark) != SHEAF_NOT_A_NUMBER &&
                  mark != ',';
    }
    if (!numbers) {
        sheaf_cell_append(out, cell);
        return;
    }
    for (uint32_t i = 0; i < cell.length; i++)
        sheaf_cell_append(g_string_append(out, i ? ", " : "["), cell.items[i]);
    g_string_append_c(out, ']');
}

static void add_cell(sheaf_collector *c, size_t place, sheaf_cell cell) {
    sheaf_sample_column *column = c->columns->pdata[place];
    write_cell(g_string_truncate(c->text, 0), cell);
    guint32 code = GPOINTER_TO_UINT(g_hash_table_lookup(c->indices->pdata[place], c->text->str));
    if (!code) {
        char *kept = g_string_chunk_insert(c->sample->texts, c->text->str);
        g_ptr_array_add(column->texts, kept);
        code = column->texts->len;
        g_hash_table_insert(c->indices->pdata[place], kept, GUINT_TO_POINTER(code));
    }
    g_array_append_vals(column->codes, &(guint32){code - 1}, 1);
    c->cells++;
    c->bytes += c->text->len;
}

static void begin(sheaf_row_sink *sink G_GNUC_UNUSED, int lane G_GNUC_UNUSED) {}

static bool take(sheaf_row_sink *sink, int lane G_GNUC_UNUSED, const sheaf_chunk *chunk) {
    sheaf_collector *c = (sheaf_collector *)sink;
    for (guint i = 0; i < c->columns->len; i++)
        for (size_t row = 0; row < chunk->rows; row++)
            add_cell(c, i, chunk->columns[i].cells[row * chunk->columns[i].stride]);
    c->sample->rows += chunk->rows;
    c->full = c->cells >= c->most_cells || c->bytes >= c->most_bytes ||
              c->sample->rows >= c->most_cells / 4;
    return !c->full;
}

static bool reject(sheaf_row_sink *sink, int lane G_GNUC_UNUSED, size_t line, const char *cause) {
    sheaf_collector *c = (sheaf_collector *)sink;
    if (!c->sample->bad_rows++) {
        c->cause = g_strdup(cause);
        c->bad_line = line;
    }
    c->full = c->sample->bad_rows >= c->most_cells / 4;
    return !c->full;
}

static bool commit(sheaf_row_sink *sink, int lane G_GNUC_UNUSED, size_t first_line,
                   GError **error G_GNUC_UNUSED) {
    sheaf_collector *c = (sheaf_collector *)sink;
    g_autofree char *cause = g_steal_pointer(&c->cause);
    if (cause)
        c->sample->first_bad_row =
            g_strdup_printf("%s:%zu: %s", c->path, first_line + c->bad_line, cause);
    if (c->full) c->sample->whole = false;
    sink->satisfied = c->full;
    return true;
}

sheaf_collector *sheaf_collector_new(sheaf_sample *sample) {
    sheaf_collector *c = g_new(sheaf_collector, 1);
    *c = (sheaf_collector){
        .sink = {.lanes = 1, .begin = begin, .take = take, .reject = reject, .commit = commit},
        .sample = sample,
        .columns = g_ptr_array_new(),
        .indices = g_ptr_array_new_with_free_func((GDestroyNotify)g_hash_table_unref),
        .text = g_string_new(NULL)};
    for (guint i = 0; i < sample->columns->len; i++) {
        if (sheaf_sample_at(sample, i)->fault) continue;
        g_ptr_array_add(c->columns, sheaf_sample_at(sample, i));
        g_ptr_array_add(c->indices, g_hash_table_new(g_str_hash, g_str_equal));
    }
    return c;
}

void sheaf_collector_free(sheaf_collector *collector) {
    if (!collector) return;
    g_ptr_array_unref(collector->columns);
    g_ptr_array_unref(collector->indices);
    g_string_free(collector->text, true);
    g_free(collector->cause);
    g_free(collector);
}

bool sheaf_collector_read(sheaf_collector *collector, const char *path, size_t most_cells,
                          size_t most_bytes, GError **error) {
    sheaf_collector *c = collector;
    c->path = path;
    c->most_cells = most_cells;
    c->most_bytes = most_bytes;
    c->full = c->sink.satisfied = false;
    g_autofree char **names = g_new0(char *, c->columns->len + 1);
    for (guint i = 0; i < c->columns->len; i++)
        names[i] = ((sheaf_sample_column *)c->columns->pdata[i])->name;
    sheaf_read_request request = {.path = path,

                                  .options = &c->sample->options,
                                  .columns = names,
                                  .label = sheaf_sample_at(c->sample, c->sample->label)->name};
    return sheaf_format_read(request, &c->sink, error);
}
