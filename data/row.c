#include "data/row.h"

#include <float.h>
#include <math.h>

#include "base/text.h"
#include "data/cells/number.h"
#include "data/formats/libsvm.h"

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

static inline double log_of(sheaf_piece *p, double x) {
    if (x >= SHEAF_KEPT_LOGS || x != (int)x) return log1p(x);
    return p->logs[(int)x];
}

static char *check_float_id(const char *column, sheaf_cell cell) {
    double id = 0;
    if (sheaf_cell_number(cell, &id, &(char){0}) != SHEAF_NUMBER || id != floor(id))
        return complain(column, cell,
                        "is not a whole number, but the model casts it to an id; if it is an "
                        "amount, list the column in data.numeric");
    if (id != (double)(float)id)
        return complain(column, cell,
                        "is an id that the model's float32 input cannot hold exactly");
    return NULL;
}

static char *read_numerics(sheaf_piece *p, float *out) {
    const int *columns = p->header->features + p->layout.categorical;
    for (uint32_t i = 0; i < p->layout.numeric; i++) {
        sheaf_cell cell = p->cells[columns[i]];
        double x = 0;
        char *bad = read_number(p, p->options->numeric[i], cell, false, &x);
        if (!bad && sheaf_data_is_float_id(p->options, i))
            bad = check_float_id(p->options->numeric[i], cell);
        if (bad) return bad;
        if (p->options->numeric_transform == SHEAF_TRANSFORM_LOG1P &&
            sheaf_data_transforms(p->options, i))
            x = copysign(log_of(p, fabs(x)), x);
        bad = narrow(p->options->numeric[i], cell, x, &out[i]);
        if (bad) return bad;
    }
    return NULL;
}

static char *read_label(sheaf_piece *p, sheaf_cell cell, float *out) {
    const sheaf_data_options *options = p->options;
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

static inline uint64_t key_of(sheaf_piece *p, uint32_t column, sheaf_cell cell) {
    uint64_t hash = 0;
    uint64_t key = sheaf_cell_key_spelled(cell, p->seeds[column], &hash);
    if (p->finds) sheaf_finds_add(p->finds, (sheaf_spelling){hash, column, cell});
    return key;
}

/* With its doubled quotes undone, in a copy that outlasts the row. */
static inline sheaf_cell text_at(sheaf_piece *p, int index) {
    sheaf_cell cell = p->cells[index];
    if (!cell.doubled) return cell;
    cell = sheaf_cell_plain(cell, p->scratch);
    cell.text = g_string_chunk_insert_len(p->copies, cell.text, cell.length);
    return cell;
}

static void read_bags(sheaf_piece *p, guint8 *row) {
    const int *columns = p->header->features + p->layout.categorical + p->layout.numeric;
    int32_t *sizes = (int32_t *)(row + p->layout.bag_sizes);
    *(uint64_t *)(row + p->layout.bag_start) = p->bag_keys->len;
    for (uint32_t i = 0; i < p->layout.multi_hot; i++) {
        sheaf_cell cell = text_at(p, columns[i]);
        const char *separator = p->options->separators[i];
        const char *end = cell.text + cell.length;
        for (const char *at = cell.text; at < end;) {
            const char *stop = memmem(at, (size_t)(end - at), separator, strlen(separator));
            sheaf_cell item = sheaf_cell_trim(at, stop ? stop : end);
            at = stop ? stop + strlen(separator) : end;
            if (!item.length) continue;
            uint64_t key = key_of(p, p->layout.categorical + i, item);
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
                            sheaf_cell_is_whole(cell)
                                ? "does not fit in int64, the widest input that a model takes"
                                : "is not a whole number, which the model's input takes");
        if (p->options->narrow[i] && out[i] != (int32_t)out[i])
            return complain(p->options->categorical[i], cell,
                            "does not fit the model's int32 input");
    }
    return NULL;
}

char *sheaf_row_from_cells(sheaf_piece *piece, guint8 *row) {
    sheaf_piece *p = piece;
    const sheaf_header *header = p->header;
    float *label = (float *)(row + p->layout.label);
    label[1] = 1;
    char *bad = read_numerics(p, (float *)(row + p->layout.numerics));
    if (!bad && header->label != SHEAF_NO_COLUMN)
        bad = read_label(p, text_at(p, header->label), label);
    if (!bad && header->weight != SHEAF_NO_COLUMN) bad = read_weight(p, label + 1);
    if (bad) return bad;
    if (p->options->narrow) return read_integers(p, (int64_t *)row);
    for (uint32_t i = 0; i < p->layout.categorical; i++)
        ((uint64_t *)row)[i] = key_of(p, i, text_at(p, header->features[i]));
    if (p->layout.multi_hot) read_bags(p, row);
    return NULL;
}

static char *read_features(sheaf_piece *p, const char *at, const char *end, int32_t *sizes) {
    g_array_set_size(p->features, 0);
    for (sheaf_cell word; (word = sheaf_feature_word(&at, end)).length;) {
        sheaf_feature feature;
        const char *problem = sheaf_feature_read(word, p->options->format, &feature);
        bool known = !problem && feature.field < p->layout.multi_hot;
        if (!problem && !known && p->spellings)
            problem = "has a field past data.fields; raise that";
        g_autofree char *quoted = problem ? sheaf_text_quote(word.text, word.length) : NULL;
        if (problem) return g_strjoin(" ", quoted, problem, NULL);
        if (!known || feature.value == 0) continue;
        g_array_append_val(p->features, feature);
        sizes[feature.field]++;
    }
    return NULL;
}

static gint by_field(gconstpointer x, gconstpointer y) {
    return (int)((const sheaf_feature *)x)->field - (int)((const sheaf_feature *)y)->field;
}

char *sheaf_row_from_features(sheaf_piece *piece, const char *at, const char *end, guint8 *row) {
    const sheaf_row_layout *layout = &piece->layout;
    const char *rest = at;
    sheaf_cell first = sheaf_feature_word(&rest, end);
    float *label = (float *)(row + layout->label);
    label[1] = 1;
    bool has_label = !memchr(first.text, ':', first.length);
    char *bad = piece->header->label == SHEAF_NO_COLUMN ? NULL
                : has_label                             ? read_label(piece, first, label)
                            : g_strdup("the row does not start with a label");
    bad = bad
              ?: read_features(piece, has_label ? rest : at, end,
                               (int32_t *)(row + layout->bag_sizes));
    if (bad) return bad;

    *(uint64_t *)(row + layout->bag_start) = piece->bag_keys->len;
    if (layout->multi_hot > 1) g_array_sort(piece->features, by_field);
    for (guint i = 0; i < piece->features->len; i++) {
        const sheaf_feature *feature = &g_array_index(piece->features, sheaf_feature, i);
        uint64_t item[2] = {key_of(piece, feature->field, feature->index)};
        memcpy(&item[1], &feature->value, sizeof feature->value);
        g_array_append_vals(piece->bag_keys, item, 2);
    }
    return NULL;
}
