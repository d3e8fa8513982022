#include "worker/input/piece.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "graph/base/text.h"
#include "worker/input/cell.h"

static void bad_row_clear(gpointer data) {
    g_free(((sheaf_bad_row *)data)->cause);
}

sheaf_piece *sheaf_piece_new(const sheaf_data_options *options, const sheaf_header *header) {
    sheaf_row_layout layout = sheaf_row_layout_of(options);
    sheaf_piece *piece = g_new(sheaf_piece, 1);
    *piece = (sheaf_piece){
        .options = options,
        .header = header,
        .layout = layout,
        .data = g_byte_array_new(),
        .bag_keys = g_array_new(false, false, sizeof(uint64_t)),
        .bad = g_array_new(false, false, sizeof(sheaf_bad_row)),
        .row_lines = g_array_new(false, false, sizeof(size_t)),
        .seeds = g_new0(uint64_t, layout.categorical + layout.multi_hot + 1),
        .cells = g_new0(sheaf_cell, header->cells + 1),
        .scratch = g_string_new(NULL),
    };
    g_array_set_clear_func(piece->bad, bad_row_clear);
    for (uint32_t i = 0; i < layout.categorical; i++)
        piece->seeds[i] = sheaf_column_seed(options->categorical[i]);
    for (uint32_t i = 0; i < layout.multi_hot; i++)
        piece->seeds[layout.categorical + i] = sheaf_column_seed(options->multi_hot[i]);
    return piece;
}

void sheaf_piece_free(sheaf_piece *piece) {
    if (!piece) return;
    g_byte_array_unref(piece->data);
    g_array_unref(piece->bag_keys);
    g_array_unref(piece->bad);
    g_array_unref(piece->row_lines);
    g_free(piece->seeds);
    g_free(piece->cells);
    g_string_free(piece->scratch, true);
    g_free(piece);
}

/* Each read_ function gives NULL, or why the row is bad. */
static char *complain(const char *column, sheaf_cell cell, const char *problem) {
    g_autofree char *quoted = sheaf_text_quote(cell.text, cell.length);
    return g_strdup_printf("column \"%s\": %s %s", column, quoted, problem);
}

static inline char *read_number(sheaf_piece *p, const char *column, sheaf_cell cell, bool required,
                                double *value) {
    char mark = 0;
    sheaf_number_kind kind = sheaf_cell_number(cell, value, &mark);
    if (kind == SHEAF_NOT_A_NUMBER || (kind == SHEAF_MISSING && required))
        return complain(column, cell, "is not a number");
    if (mark == ',' && *p->header->dialect.delimiter != ';')
        return complain(column, cell,
                        "has a comma, which is a decimal mark only in a semicolon file");
    size_t *first = mark == ',' ? &p->comma_line : &p->point_line;
    if (mark && !*first) *first = p->lines + 1;
    return NULL;
}

static inline char *narrow(const char *column, sheaf_cell cell, double value, float *out) {
    if (fabs(value) > FLT_MAX) return complain(column, cell, "is too large for float32");
    *out = (float)value;
    return NULL;
}

static char *read_numerics(sheaf_piece *p, float *out) {
    const int *columns = p->header->features + p->layout.categorical;
    for (uint32_t i = 0; i < p->layout.numeric; i++) {
        sheaf_cell cell = p->cells[columns[i]];
        double x = 0;
        char *bad = read_number(p, p->options->numeric[i], cell, false, &x);
        if (bad) return bad;
        if (p->options->numeric_transform == SHEAF_TRANSFORM_LOG1P &&
            sheaf_data_transforms(p->options, i))
            x = copysign(log1p(fabs(x)), x);
        bad = narrow(p->options->numeric[i], cell, x, &out[i]);
        if (bad) return bad;
    }
    return NULL;
}

static char *read_label(sheaf_piece *p, float *out) {
    const sheaf_data_options *options = p->options;
    sheaf_cell cell = sheaf_cell_plain(p->cells[p->header->label], p->scratch);
    double y = 0;
    if (!cell.length) return g_strdup_printf("column \"%s\": the label is empty", options->label);
    if (options->positive) {
        for (GStrv word = options->positive; *word; word++)
            if (sheaf_cell_says(cell, *word)) *out = 1;
        return NULL;
    }
    char *bad = sheaf_cell_truth(cell, &y) ? NULL : read_number(p, options->label, cell, true, &y);
    if (!options->binary_labels) return bad ? bad : narrow(options->label, cell, y, out);
    bool fits = !bad && (y == -1 || (y >= 0 && y <= 1));
    g_free(bad);
    if (!fits)
        return complain(options->label, cell,
                        "is not 0 or 1; list the values that mean 1 in data.positive, or use "
                        "\"loss: mse\"");
    *out = (float)MAX(y, 0);
    return NULL;
}

static char *read_weight(sheaf_piece *p, float *out) {
    sheaf_cell cell = p->cells[p->header->weight];
    double weight = 0;
    char *bad = read_number(p, p->options->weight, cell, true, &weight);
    if (bad) return bad;
    if (weight < 0) return complain(p->options->weight, cell, "is negative");
    return narrow(p->options->weight, cell, weight, out);
}

static void read_bags(sheaf_piece *p, guint8 *row) {
    const int *columns = p->header->features + p->layout.categorical + p->layout.numeric;
    int32_t *sizes = (int32_t *)(row + p->layout.bag_sizes);
    *(uint64_t *)(row + p->layout.bag_start) = p->bag_keys->len;
    for (uint32_t i = 0; i < p->layout.multi_hot; i++) {
        sheaf_cell cell = sheaf_cell_plain(p->cells[columns[i]], p->scratch);
        const char *separator = p->options->separators[i];
        const char *end = cell.text + cell.length;
        for (const char *at = cell.text; at < end;) {
            const char *stop = memmem(at, (size_t)(end - at), separator, strlen(separator));
            sheaf_cell item = sheaf_cell_trim(at, stop ? stop : end);
            at = stop ? stop + strlen(separator) : end;
            if (!item.length) continue;
            uint64_t key = sheaf_cell_key(item, p->seeds[p->layout.categorical + i]);
            g_array_append_val(p->bag_keys, key);
            sizes[i]++;
        }
    }
}

static char *read_integers(const sheaf_piece *p, int64_t *out) {
    for (uint32_t i = 0; i < p->layout.categorical; i++) {
        sheaf_cell cell = p->cells[p->header->features[i]];
        if (!sheaf_cell_integer(cell, &out[i]))
            return complain(p->options->categorical[i], cell,
                            "is not a whole number, which the model's input takes");
        if (p->options->narrow[i] && out[i] != (int32_t)out[i])
            return complain(p->options->categorical[i], cell,
                            "does not fit the model's int32 input");
    }
    return NULL;
}

static char *read_row(sheaf_piece *p, guint8 *row) {
    const sheaf_header *header = p->header;
    float *label = (float *)(row + p->layout.label);
    label[1] = 1;
    char *bad = read_numerics(p, (float *)(row + p->layout.numerics));
    if (!bad && header->label != SHEAF_NO_COLUMN) bad = read_label(p, label);
    if (!bad && header->weight != SHEAF_NO_COLUMN) bad = read_weight(p, label + 1);
    if (bad) return bad;
    if (p->options->narrow) return read_integers(p, (int64_t *)row);
    for (uint32_t i = 0; i < p->layout.categorical; i++)
        ((uint64_t *)row)[i] = sheaf_cell_key(
            sheaf_cell_plain(p->cells[header->features[i]], p->scratch), p->seeds[i]);
    if (p->layout.multi_hot) read_bags(p, row);
    return NULL;
}

static char *add_row(sheaf_piece *p, const char *text, sheaf_record record) {
    if (record.problem) return g_strdup(record.problem);
    if (!g_utf8_validate_len(text, (gsize)(record.end - text), NULL))
        return g_strdup("the text is not UTF-8; name its character set in data.encoding");
    if (record.cells != p->header->cells)
        return g_strdup_printf("the row has %zu cell%s, but there are %zu columns", record.cells,
                               record.cells == 1 ? "" : "s", p->header->cells);
    size_t offset = p->rows * p->layout.stride;
    g_byte_array_set_size(p->data, (guint)(offset + p->layout.stride));
    char *bad = read_row(p, memset(p->data->data + offset, 0, p->layout.stride));
    p->rows += !bad;
    if (!bad) g_array_append_val(p->row_lines, p->lines);
    return bad;
}

void sheaf_piece_parse(sheaf_piece *piece) {
    piece->lines = piece->rows = piece->point_line = piece->comma_line = 0;
    g_array_set_size(piece->bag_keys, 0);
    g_array_set_size(piece->bad, 0);
    g_array_set_size(piece->row_lines, 0);
    const char *at = piece->start;
    while (at < piece->limit && piece->bad->len <= piece->options->max_bad_rows) {
        sheaf_record record = sheaf_record_split(&piece->header->dialect, at, piece->file_end,
                                                 piece->cells, piece->header->cells);
        sheaf_bad_row bad = {piece->lines, record.empty ? NULL : add_row(piece, at, record)};
        if (bad.cause) g_array_append_val(piece->bad, bad);
        piece->lines += record.lines;
        at = record.end;
    }
    piece->end = at;
}
