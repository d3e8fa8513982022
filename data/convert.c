#include "data/convert.h"

#include <math.h>

#include "base/random.h"

static bool is_held_out(int64_t row, double fraction) {
    if (fraction == 0) return false;
    double run = floor((double)row * fraction);
    double first = ceil(run / fraction);
    double length = ceil((run + 1) / fraction) - first;
    return (double)row == first + floor(sheaf_unit(sheaf_draw(0, (uint64_t)run)) * length);
}

static bool take_piece(sheaf_encoder *piece, const char *file, void *data, GError **error) {
    sheaf_conversion *c = data;
    if (c->cancelled && atomic_load(c->cancelled)) return sheaf_interrupt(error, "was cancelled");
    const sheaf_schema *schema = piece->options.schema;
    const uint64_t *items = (const void *)piece->items->data;
    g_autoptr(GByteArray) held_out = g_byte_array_new();
    size_t kept = 0;
    for (size_t i = 0; i < piece->count; i++) {
        const guint8 *row = piece->rows->data + i * schema->stride;
        if (is_held_out(c->rows++, c->fraction)) {
            g_byte_array_append(held_out, row, schema->stride);
            continue;
        }
        if (c->statistics) sheaf_statistics_add(c->statistics, sheaf_row_of(schema, row, items));
        if (kept++ < i)
            memcpy(piece->rows->data + (kept - 1) * schema->stride, row, schema->stride);
    }
    return sheaf_row_set_append(c->kept, file, piece->rows->data, kept, items, error) &&
           sheaf_row_set_flush(c->kept, error) &&
           (!held_out->len || (sheaf_row_set_append(c->held_out, file, held_out->data,
                                                    piece->count - kept, items, error) &&
                               sheaf_row_set_flush(c->held_out, error)));
}

bool sheaf_convert(sheaf_reader *reader, char *const *paths, sheaf_conversion *conversion,
                   GError **error) {
    return sheaf_reader_read(reader, paths, take_piece, conversion, error);
}
