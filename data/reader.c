#include "data/reader.h"

#include "data/files.h"

/* Of encoded rows, which can be far longer than their text: an empty cell may stand for a vector.
 */
enum { MOST_PIECE_BYTES = 256 << 20 };

typedef struct {
    sheaf_row_sink sink;
    sheaf_reader *reader;
    GPtrArray *encoders; /* one for each lane */
    sheaf_piece_taker take;
    void *data;
    /* Of the file at hand. */
    const char *name;
    size_t point_line, comma_line; /* the first with a decimal point or comma, or 0 */
    size_t passed_over;            /* lines so far */
} reading;

static sheaf_encoder *encoder_in(sheaf_row_sink *sink, int lane) {
    return ((reading *)sink)->encoders->pdata[lane];
}

static bool can_go_on(sheaf_row_sink *sink, int lane) {
    return encoder_in(sink, lane)->bad->len <= ((reading *)sink)->reader->max_bad_rows;
}

static void begin(sheaf_row_sink *sink, int lane) {
    sheaf_encoder_begin(encoder_in(sink, lane));
}

static bool take_chunk(sheaf_row_sink *sink, int lane, const sheaf_chunk *chunk) {
    sheaf_encoder_add(encoder_in(sink, lane), chunk);
    return can_go_on(sink, lane);
}

static bool reject(sheaf_row_sink *sink, int lane, size_t line, const char *cause) {
    sheaf_encoder_reject(encoder_in(sink, lane), line, cause);
    return can_go_on(sink, lane);
}

static void pass_over(sheaf_row_sink *sink, int lane, size_t line) {
    g_array_append_val(encoder_in(sink, lane)->passed_over, line);
}

static gint by_line(gconstpointer x, gconstpointer y) {
    const sheaf_bad_row *a = x;
    const sheaf_bad_row *b = y;
    return (a->line > b->line) - (a->line < b->line);
}

/* Moves the rows that fail the check to the bad ones. */
static void screen_rows(const sheaf_reader *reader, sheaf_encoder *piece) {
    sheaf_row_check *check = reader->check;
    sheaf_segment all = {.count = (int64_t)piece->count,
                         .rows = piece->rows->data,
                         .items = (const void *)piece->items->data};
    g_autofree char *objection = check && piece->count ? check->object_to(check, all) : NULL;
    if (!objection) return;
    size_t stride = reader->schema->stride;
    size_t kept = 0;
    for (size_t i = 0; i < piece->count && (int64_t)(i - kept) <= reader->max_bad_rows; i++) {
        const guint8 *row = piece->rows->data + i * stride;
        sheaf_segment one = {.count = 1, .rows = row, .items = all.items};
        sheaf_bad_row bad = {g_array_index(piece->lines, size_t, i), check->object_to(check, one)};
        if (bad.cause)
            g_array_append_val(piece->bad, bad);
        else
            memmove(piece->rows->data + kept++ * stride, row, stride);
    }
    piece->count = kept;
    g_array_sort(piece->bad, by_line);
}

static bool report_bad_rows(const reading *r, const sheaf_encoder *piece, size_t first_line,
                            GError **error) {
    sheaf_reader *reader = r->reader;
    for (guint i = 0; i < piece->bad->len; i++) {
        const sheaf_bad_row *bad = &g_array_index(piece->bad, sheaf_bad_row, i);
        g_autofree char *what =
            g_strdup_printf("%s:%zu: %s", r->name, first_line + bad->line, bad->cause);
        if (++reader->bad_rows > reader->max_bad_rows)
            return sheaf_refuse(
                error, "%s%s", what,
                reader->max_bad_rows ? " (one more bad row than data.max_bad_rows allows)" : "");
        g_autofree char *warning = g_strconcat(what, "; row skipped", NULL);
        if (reader->warn) reader->warn(warning);
    }
    return true;
}

static void report_passed_over(reading *r, const sheaf_encoder *piece, size_t first_line) {
    enum { MOST_WARNINGS = 20 };
    for (guint i = 0; i < piece->passed_over->len && r->passed_over < MOST_WARNINGS; i++) {
        g_autofree char *warning = g_strdup_printf(
            "%s:%zu: the line is empty or a comment, so it has no prediction%s", r->name,
            first_line + g_array_index(piece->passed_over, size_t, i),
            ++r->passed_over == MOST_WARNINGS ? "; nor have any later such lines" : "");
        if (r->reader->warn) r->reader->warn(warning);
    }
}

/* Where 1,5 is one and a half, 1.234 may be a thousand and more. */
static bool check_decimal_marks(reading *r, const sheaf_encoder *piece, size_t first_line,
                                GError **error) {
    if (!r->point_line && piece->point_line) r->point_line = first_line + piece->point_line - 1;
    if (!r->comma_line && piece->comma_line) r->comma_line = first_line + piece->comma_line - 1;
    return !r->point_line || !r->comma_line ||
           sheaf_refuse(error,
                        "%s:%zu: a number has a point, but one on line %zu has a comma; name the "
                        "decimal mark in data.decimal",
                        r->name, r->point_line, r->comma_line);
}

static bool commit(sheaf_row_sink *sink, int lane, size_t first_line, GError **error) {
    reading *r = (reading *)sink;
    sheaf_encoder *piece = encoder_in(sink, lane);
    screen_rows(r->reader, piece);
    report_passed_over(r, piece, first_line);
    return report_bad_rows(r, piece, first_line, error) &&
           check_decimal_marks(r, piece, first_line, error) &&
           r->take(piece, r->name, r->data, error) &&
           (!piece->found || sheaf_vocabulary_add(r->reader->vocabulary, piece->found, error));
}

/* The names of the columns to read, each once. Sets each feature's place among them, or -1. */
static GPtrArray *columns_to_read(const sheaf_reader *reader, int *places) {
    GPtrArray *names = g_ptr_array_new_null_terminated(1, NULL, true);
    g_autoptr(GHashTable) known = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < reader->schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(reader->schema, i);
        char *column = (char *)sheaf_feature_column(feature);
        places[i] = -1;
        if (!column || (feature->type->is_target && !reader->labelled)) continue;
        if (!g_hash_table_contains(known, column)) {
            g_hash_table_insert(known, column, GINT_TO_POINTER(names->len));
            g_ptr_array_add(names, column);
        }
        places[i] = GPOINTER_TO_INT(g_hash_table_lookup(known, column));
    }
    return names;
}

static const char *column_of(const sheaf_schema *schema, const sheaf_feature_type *type) {
    const sheaf_feature *feature = sheaf_schema_first(schema, type);
    return feature ? sheaf_feature_column(feature) : NULL;
}

bool sheaf_reader_read(sheaf_reader *reader, char *const *paths, sheaf_piece_taker take, void *data,
                       GError **error) {
    g_autofree int *places = g_new(int, reader->schema->features->len);
    g_autoptr(GPtrArray) columns = columns_to_read(reader, places);
    g_autoptr(GPtrArray) encoders =
        g_ptr_array_new_with_free_func((GDestroyNotify)sheaf_encoder_free);
    sheaf_encoder_options options = {.schema = reader->schema,
                                     .format = reader->format,
                                     .scales = reader->scales,
                                     .columns = places,
                                     .vocabulary = reader->vocabulary};
    for (int i = 0; i < reader->threads; i++) g_ptr_array_add(encoders, sheaf_encoder_new(options));
    sheaf_read_request request = {.options = reader->format,
                                  .columns = (char *const *)columns->pdata,
                                  .label = column_of(reader->schema, &sheaf_feature_label),
                                  .weight = column_of(reader->schema, &sheaf_feature_weight),
                                  .rules = reader->schema->rules,
                                  .training = reader->training};
    for (; *paths; paths++) {
        reading r = {.sink = {.lanes = reader->threads,
                              .most_rows = MOST_PIECE_BYTES / reader->schema->stride,
                              .begin = begin,
                              .take = take_chunk,
                              .reject = reject,
                              .pass_over = reader->labelled ? NULL : pass_over,
                              .commit = commit},
                     .reader = reader,
                     .encoders = encoders,
                     .take = take,
                     .data = data,
                     .name = *paths};
        request.path = *paths;
        /* A slow pipe is no stalled disk. */
        if (!sheaf_files_await(*paths, error)) return false;
        SHEAF_WAITING_FOR(sheaf_disk(), *paths);
        if (!sheaf_format_read(request, &r.sink, error)) return false;
    }
    return true;
}
