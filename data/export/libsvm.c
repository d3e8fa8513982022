/* ONNX nodes that read lines of libsvm or libffm as data/formats/libsvm.c does. */
#include "data/export/exporter.h"
#include "data/export/text.h"
#include "data/inputs.h"

/* Gives [batch, n]: the words of each line up to its comment, padded with empty ones. A label is
 * put in front, which reads as no term and keeps n above 0. */
static const char *words_of(sheaf_writer *w, const char *lines) {
    const char *x = sheaf_write_before(w, lines, "#");
    x = sheaf_write_before(w, sheaf_write_before(w, x, "\n"), "\r");
    x = SHEAF_WRITE(w, "StringConcat", sheaf_write_text(w, "0 "), x);
    x = SHEAF_WRITE_WITH(w, "StringSplit", SHEAF_ATTRS(SHEAF_TEXT("delimiter", "\f")), x);
    x = SHEAF_WRITE_WITH(w, "StringSplit", SHEAF_ATTRS(SHEAF_TEXT("delimiter", "\t")), x);
    x = SHEAF_WRITE(w, "Flatten", SHEAF_WRITE(w, "StringSplit", x));
    return SHEAF_WRITE(w, "Where", sheaf_write_matches(w, x, "qid:.+"), sheaf_write_text(w, ""), x);
}

static const char *without_leading_zeros(sheaf_writer *w, const char *x) {
    const char *is_padded = sheaf_write_matches(w, x, "0+[0-9]{1,18}");
    const char *digits = SHEAF_WRITE(w, "Where", is_padded, x, sheaf_write_text(w, "0"));
    digits = sheaf_write_cast(w, sheaf_write_cast(w, digits, SHEAF_ONNX_INT64), SHEAF_ONNX_STRING);
    return SHEAF_WRITE(w, "Where", is_padded, digits, x);
}

/* The number of each term's field, or -1 for one that the model does not have. */
static const char *fields_of(sheaf_writer *w, const char *texts, uint32_t count,
                             int64_t otherwise) {
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autofree int64_t *numbers = g_new(int64_t, count);
    for (uint32_t i = 0; i < count; i++) {
        numbers[i] = i;
        g_ptr_array_add(names, g_strdup_printf("%u", i));
    }
    return sheaf_write_encoder(w, texts, (const char *const *)names->pdata, numbers, count,
                               otherwise);
}

/* Each field has an encoder of its own, which sees the ids of all fields. */
sheaf_served_bags sheaf_exporter_lines(const sheaf_exporter *exporter, const sheaf_format *format) {
    sheaf_writer *w = exporter->writer;
    uint32_t count = exporter->schema->bags->len;
    int has_fields = format == &sheaf_format_libffm;
    const char *words =
        words_of(w, sheaf_write_input(w, SHEAF_INPUT_OF_LINES, SHEAF_ONNX_STRING, 0));
    const char *parts = sheaf_write_split(w, words, ":", 3);
    const char *first = without_leading_zeros(w, sheaf_write_piece(w, parts, 0));
    const char *index =
        has_fields ? without_leading_zeros(w, sheaf_write_piece(w, parts, 1)) : first;
    const char *value = sheaf_write_number(w, sheaf_write_piece(w, parts, has_fields + 1));
    sheaf_served_bags served = {.rows = SHEAF_WRITE_INTS(w, 0),
                                .bags = fields_of(w, first, count, has_fields ? -1 : 0),
                                .factors = sheaf_write_nan_as_zero(w, value)};
    for (uint32_t i = 0; i < count; i++) {
        const char *own = SHEAF_WRITE(w, "Equal", served.bags, SHEAF_WRITE_INTS(w, i));
        const char *rows =
            sheaf_exporter_rows(exporter, sheaf_schema_feature(exporter->schema, i), index);
        served.rows = SHEAF_WRITE(w, "Where", own, rows, served.rows);
    }
    return served;
}
