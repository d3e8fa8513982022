#include "data/encoder.h"

#include <math.h>

#include "base/text.h"

static void bad_row_clear(gpointer data) {
    g_free(((sheaf_bad_row *)data)->cause);
}

sheaf_encoder *sheaf_encoder_new(sheaf_encoder_options options) {
    sheaf_encoder encoder = {
        .options = options,
        .rows = g_byte_array_new(),
        .items = g_array_new(false, false, sizeof(uint64_t)),
        .lines = g_array_new(false, false, sizeof(size_t)),
        .bad = g_array_new(false, false, sizeof(sheaf_bad_row)),
        .passed_over = g_array_new(false, false, sizeof(size_t)),
        .found = options.vocabulary ? sheaf_sightings_new() : NULL,
        .causes = g_ptr_array_new(),
        .staged = g_array_new(false, true, sizeof(uint64_t)),
        .next_staged = g_new(size_t, options.schema->features->len),
        .cells = g_array_new(false, false, sizeof(sheaf_cell)),
        .copies = g_string_chunk_new(1 << 16),
    };
    g_array_set_clear_func(encoder.bad, bad_row_clear);
    return g_memdup2(&encoder, sizeof encoder);
}

void sheaf_encoder_free(sheaf_encoder *encoder) {
    if (!encoder) return;
    GArray *arrays[] = {encoder->items,       encoder->lines,  encoder->bad,
                        encoder->passed_over, encoder->staged, encoder->cells};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++) g_array_unref(arrays[i]);
    g_byte_array_unref(encoder->rows);
    sheaf_sightings_free(encoder->found);
    g_ptr_array_unref(encoder->causes);
    g_free(encoder->next_staged);
    g_string_chunk_free(encoder->copies);
    g_free(encoder);
}

void sheaf_encoder_begin(sheaf_encoder *encoder) {
    encoder->count = encoder->point_line = encoder->comma_line = 0;
    g_array_set_size(encoder->items, 0);
    g_array_set_size(encoder->lines, 0);
    g_array_set_size(encoder->bad, 0);
    g_array_set_size(encoder->passed_over, 0);
    if (encoder->found) sheaf_sightings_reset(encoder->found);
}

void sheaf_encoder_reject(sheaf_encoder *encoder, size_t line, const char *cause) {
    g_array_append_val(encoder->bad, ((sheaf_bad_row){line, g_strdup(cause)}));
}

static void encode_features(sheaf_encoder *e, bool derived) {
    const sheaf_schema *schema = e->options.schema;
    for (guint i = 0; i < schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(schema, i);
        if (feature->type->is_derived != derived || feature->is_unread) continue;
        int column = e->options.columns[i];
        e->next_staged[i] = e->staged->len;
        feature->type->encode(e, feature,
                              column < 0 ? (sheaf_column){0} : e->chunk->columns[column]);
    }
}

/* Takes the row's items from where each feature staged them, and keeps them if it is `sound`. */
static void collect_items(sheaf_encoder *e, guint8 *row, bool sound) {
    const sheaf_schema *schema = e->options.schema;
    *(uint64_t *)(row + schema->first_item_offset) = e->items->len;
    for (guint i = 0; i < schema->bags->len; i++) {
        const sheaf_feature *bag =
            sheaf_schema_feature(schema, g_array_index(schema->bags, int, i));
        guint words = *(const uint32_t *)(row + bag->offset) * (bag->weighted ? 2 : 1);
        size_t *next = &e->next_staged[bag->index];
        if (sound && words)
            g_array_append_vals(e->items, &g_array_index(e->staged, uint64_t, *next), words);
        *next += words;
    }
}

/* Closes the gaps that bad rows leave. */
static void keep_sound_rows(sheaf_encoder *e) {
    const sheaf_schema *schema = e->options.schema;
    size_t *lines = (void *)g_array_set_size(e->lines, (guint)(e->count + e->chunk->rows))->data;
    for (size_t i = 0; i < e->chunk->rows; i++) {
        guint8 *row = e->chunk_rows + i * schema->stride;
        sheaf_bad_row bad = {e->chunk->lines[i], g_steal_pointer(&e->causes->pdata[i])};
        if (schema->bags->len) collect_items(e, row, !bad.cause);
        if (bad.cause) {
            g_array_append_val(e->bad, bad);
            continue;
        }
        guint8 *kept = e->rows->data + e->count * schema->stride;
        if (kept != row) memcpy(kept, row, schema->stride);
        lines[e->count++] = bad.line;
    }
}

void sheaf_encoder_add(sheaf_encoder *encoder, const sheaf_chunk *chunk) {
    sheaf_encoder *e = encoder;
    size_t stride = e->options.schema->stride;
    g_byte_array_set_size(e->rows, (guint)((e->count + chunk->rows) * stride));
    e->chunk = chunk;
    e->chunk_rows = memset(e->rows->data + e->count * stride, 0, chunk->rows * stride);
    g_ptr_array_set_size(e->causes, (gint)chunk->rows);
    g_array_set_size(e->staged, 0);
    encode_features(e, false);
    encode_features(e, true);
    keep_sound_rows(e);
    if (e->found) sheaf_sightings_keep_new(e->found, e->options.vocabulary);
    g_string_chunk_clear(e->copies);
}

bool sheaf_encoder_refuse_row(sheaf_encoder *encoder, const sheaf_feature *feature, size_t row,
                              const char *problem) {
    if (!encoder->causes->pdata[row])
        encoder->causes->pdata[row] =
            g_strdup_printf("column \"%s\": %s", sheaf_feature_column(feature), problem);
    return false;
}

bool sheaf_encoder_refuse(sheaf_encoder *encoder, const sheaf_feature *feature, size_t row,
                          sheaf_cell cell, const char *problem) {
    g_autoptr(GString) text = g_string_new(NULL);
    sheaf_cell_append(text, cell);
    g_autofree char *quoted = sheaf_text_quote(text->str, text->len);
    g_autofree char *both = g_strjoin(" ", quoted, problem, NULL);
    return sheaf_encoder_refuse_row(encoder, feature, row, both);
}

bool sheaf_encoder_is_missing(const sheaf_encoder *encoder, sheaf_cell cell) {
    for (GStrv word = encoder->options.format->missing; word && *word; word++)
        if (sheaf_cell_says(cell, *word)) return true;
    return false;
}

static const char *problem_as_number(sheaf_cell cell, const char *decimal) {
    bool point = sheaf_cell_number_with_mark(cell, '.', &(double){0}) == SHEAF_NUMBER;
    bool comma = sheaf_cell_number_with_mark(cell, ',', &(double){0}) == SHEAF_NUMBER;
    if (!point && !comma) return "is not a number; if it stands for none, list it in data.missing";
    return decimal ? "does not have the decimal mark that data.decimal names"
                   : "has a comma, which may part decimals or thousands; name the decimal mark in "
                     "data.decimal";
}

bool sheaf_encoder_number(sheaf_encoder *encoder, const sheaf_feature *feature, size_t row,
                          sheaf_cell cell, double *value) {
    const sheaf_format_options *format = encoder->options.format;
    char mark = 0;
    sheaf_number_kind kind = format->decimal
                                 ? sheaf_cell_number_with_mark(cell, *format->decimal, value)
                                 : sheaf_cell_number(cell, value, &mark);
    sheaf_cell_rules rules = encoder->options.schema->rules;
    if (rules < SHEAF_CELL_RULES_NEWEST && !format->decimal &&
        !sheaf_rules_know_number(rules, cell))
        kind = SHEAF_NOT_A_NUMBER;
    if (kind == SHEAF_MISSING || (format->missing && sheaf_encoder_is_missing(encoder, cell))) {
        *value = NAN;
        return true;
    }
    if (kind == SHEAF_NOT_A_NUMBER || (mark == ',' && !encoder->chunk->decimal_comma))
        return sheaf_encoder_refuse(encoder, feature, row, cell,
                                    problem_as_number(cell, format->decimal));
    if (!mark) return true;
    size_t *first = mark == ',' ? &encoder->comma_line : &encoder->point_line;
    if (!*first || encoder->chunk->lines[row] < *first) *first = encoder->chunk->lines[row] + 1;
    return true;
}

bool sheaf_encoder_float(sheaf_encoder *encoder, const sheaf_feature *feature, size_t row,
                         sheaf_cell cell, float *value) {
    double exact = 0;
    if (!sheaf_encoder_number(encoder, feature, row, cell, &exact)) return false;
    *value = (float)exact;
    return !isinf(*value) ||
           sheaf_encoder_refuse(encoder, feature, row, cell, "is too large for float32");
}

size_t sheaf_encoder_keys(sheaf_encoder *encoder, const sheaf_feature *feature, sheaf_column ids,
                          size_t count, void *out, size_t pitch) {
    enum { AT_ONCE = 256 };
    sheaf_hashes hashes[AT_ONCE];
    for (size_t first = 0; first < count; first += AT_ONCE) {
        const sheaf_cell *cells = ids.cells + first * ids.stride;
        size_t wanted = MIN(count - first, AT_ONCE);
        size_t done = sheaf_cells_hashes(cells, ids.stride, wanted, feature->seed,
                                         encoder->options.schema->rules, hashes);
        for (size_t i = 0; i < done; i++)
            *(uint64_t *)((char *)out + (first + i) * pitch) =
                sheaf_schema_key(encoder->options.schema, hashes[i].key);
        if (encoder->found && feature->table_index >= 0)
            sheaf_sightings_add(encoder->found, feature->id_column, cells, ids.stride, hashes,
                                done);
        if (done < wanted) return first + done;
    }
    return count;
}

uint64_t *sheaf_encoder_bag(sheaf_encoder *encoder, const sheaf_feature *feature, size_t row,
                            size_t count) {
    *(uint32_t *)sheaf_encoder_place(encoder, feature, row) = (uint32_t)count;
    if (!count) return NULL;
    guint first = encoder->staged->len;
    g_array_set_size(encoder->staged, first + (guint)count * (feature->weighted ? 2 : 1));
    return &g_array_index(encoder->staged, uint64_t, first);
}
