#include "data/formats/parquet_cells.h"

#include <math.h>

#include "base/buffer.h"
#include "base/prefetch.h"
#include "data/cells/single.h"

enum { AHEAD = 64 }; /* elements to prefetch, as a chunk outgrows the cache */

struct sheaf_converter {
    duckdb_type_id type;
    sheaf_converter *parts[2]; /* a list's items, or a pair's two halves */
    sheaf_buffer cells, halves;
    bool has_doubts;
};

sheaf_converter *sheaf_converter_new(duckdb_type *type) {
    sheaf_converter *c = g_new0(sheaf_converter, 1);
    c->type = sheaf_duckdb.get_type_id(type);
    for (size_t i = 0; i < (c->type == DUCKDB_STRUCT ? 2U : c->type == DUCKDB_LIST); i++) {
        g_autoptr(duckdb_type) part = c->type == DUCKDB_LIST
                                          ? sheaf_duckdb.list_type_child_type(type)
                                          : sheaf_duckdb.struct_type_child_type(type, i);
        c->parts[i] = sheaf_converter_new(part);
    }
    return c;
}

void sheaf_converter_free(sheaf_converter *converter) {
    if (!converter) return;
    for (size_t i = 0; i < 2; i++) sheaf_converter_free(converter->parts[i]);
    sheaf_buffer_clear(&converter->cells);
    sheaf_buffer_clear(&converter->halves);
    g_free(converter);
}

bool sheaf_converter_has_doubts(const sheaf_converter *converter) {
    return converter && (converter->has_doubts || sheaf_converter_has_doubts(converter->parts[0]) ||
                         sheaf_converter_has_doubts(converter->parts[1]));
}

/* Whether it is a short run of visible ASCII, as most ids are, and so has nothing to trim or to
 * doubt. DuckDB keeps short text within its element, where 8 bytes can always be read. */
static inline bool is_short_word(sheaf_cell text) {
    const uint64_t ones = 0x0101010101010101U;
    uint64_t bytes = 0;
    if (text.length - 1 >= sizeof bytes) return false;
    bytes = GUINT64_FROM_LE(*(uint64_t *)memcpy(&bytes, text.text, sizeof bytes));
    return !(((bytes - ones * '!') | bytes) & ones * 0x80 & UINT64_MAX >> (64 - 8 * text.length));
}

static void convert_texts(sheaf_converter *c, sheaf_elements elements, size_t from, size_t count,
                          sheaf_cell *cells) {
    c->has_doubts = c->type == DUCKDB_BLOB;
    for (size_t i = 0; i < count; i++) {
        sheaf_prefetch((const duckdb_string *)elements.data + from + i + AHEAD);
        sheaf_cell text = sheaf_element_text(elements, from + i);
        if (!is_short_word(text)) {
            c->has_doubts |= memchr(text.text, 0, text.length) != NULL;
            text = sheaf_cell_trim(text.text, text.text + text.length);
        }
        cells[i] = text;
    }
}

static inline sheaf_cell real_or_missing(double real) {
    return isnan(real) ? sheaf_cell_of("") : sheaf_cell_of_real(real);
}

/* The items of all these lists are converted at once, as one range of the child vector. */
static void convert_lists(sheaf_converter *c, duckdb_vector *vector, size_t from, size_t count,
                          sheaf_cell *cells) {
    sheaf_elements elements = sheaf_elements_of(vector);
    const duckdb_list *lists = elements.data;
    size_t first = SIZE_MAX;
    size_t end = 0;
    for (size_t i = from; i < from + count; i++) {
        if (sheaf_element_is_null(elements, i) || !lists[i].length) continue;
        first = MIN(first, lists[i].offset);
        end = MAX(end, lists[i].offset + lists[i].length);
    }
    first = MIN(first, end);
    const sheaf_cell *items = sheaf_converter_run(
        c->parts[0], sheaf_duckdb.list_vector_get_child(vector), first, end - first);
    for (size_t i = 0; i < count; i++) {
        duckdb_list list = lists[from + i];
        if (sheaf_element_is_null(elements, from + i)) list.length = 0;
        cells[i] = (sheaf_cell){.items = list.length ? items + (list.offset - first) : items,
                                .length = (uint32_t)list.length,
                                .kind = SHEAF_CELL_LIST};
    }
}

static void convert_pairs(sheaf_converter *c, duckdb_vector *vector, size_t from, size_t count,
                          sheaf_cell *cells) {
    sheaf_cell *halves = sheaf_buffer_reserve(&c->halves, 2 * count * sizeof *halves);
    for (size_t side = 0; side < 2; side++) {
        const sheaf_cell *half = sheaf_converter_run(
            c->parts[side], sheaf_duckdb.struct_vector_get_child(vector, side), from, count);
        for (size_t i = 0; i < count; i++) halves[2 * i + side] = half[i];
    }
    for (size_t i = 0; i < count; i++)
        cells[i] = (sheaf_cell){.items = halves + 2 * i, .length = 2, .kind = SHEAF_CELL_PAIR};
}

const sheaf_cell *sheaf_converter_run(sheaf_converter *converter, duckdb_vector *vector,
                                      size_t from, size_t count) {
    sheaf_cell *cells = sheaf_buffer_reserve(&converter->cells, count * sizeof *cells);
    sheaf_elements elements = sheaf_elements_of(vector);
    const int64_t *integers = elements.data;
    const double *doubles = elements.data;
    const float *singles = elements.data;
    switch (converter->type) {
    case DUCKDB_BIGINT:
        for (size_t i = 0; i < count; i++) cells[i] = sheaf_cell_of_integer(integers[from + i]);
        break;
    case DUCKDB_DOUBLE:
        for (size_t i = 0; i < count; i++) cells[i] = real_or_missing(doubles[from + i]);
        break;
    case DUCKDB_FLOAT:
        for (size_t i = 0; i < count; i++)
            if (!sheaf_element_is_null(elements, from + i))
                cells[i] = real_or_missing(sheaf_single_as_written(singles[from + i]));
        break;
    case DUCKDB_LIST:
        convert_lists(converter, vector, from, count, cells);
        break;
    case DUCKDB_STRUCT:
        convert_pairs(converter, vector, from, count, cells);
        break;
    default:
        convert_texts(converter, elements, from, count, cells);
    }
    for (size_t i = 0; elements.validity && i < count; i++)
        if (sheaf_element_is_null(elements, from + i)) cells[i] = sheaf_cell_of("");
    return cells;
}
