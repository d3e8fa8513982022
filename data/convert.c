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

static bool take_piece(sheaf_piece *piece, void *data, GError **error) {
    sheaf_conversion *c = data;
    const uint64_t *bag_keys = (const void *)piece->bag_keys->data;
    size_t written = 0;
    for (size_t i = 0; i < piece->rows; i++) {
        guint8 *row = piece->data->data + i * piece->layout.stride;
        bool held_out = is_held_out(c->rows++, c->fraction);
        if (!held_out && c->census) sheaf_census_add(c->census, row, bag_keys);
        if (!held_out && i + 1 < piece->rows) continue;
        sheaf_blocks_append(c->kept, piece->data->data + written * piece->layout.stride,
                            i - written + !held_out, bag_keys);
        if (held_out) sheaf_blocks_append(c->held_out, row, 1, bag_keys);
        written = i + 1;
    }
    return sheaf_blocks_flush(c->kept, error) &&
           (!c->held_out || sheaf_blocks_flush(c->held_out, error));
}

bool sheaf_convert(sheaf_reader *reader, char *const *paths, sheaf_conversion *conversion,
                   GError **error) {
    for (; *paths; paths++) {
        SHEAF_WAITING_FOR(sheaf_disk(), *paths);
        if (!sheaf_reader_read(reader, *paths, take_piece, conversion, error)) return false;
    }
    return true;
}
