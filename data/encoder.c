#include "data/encoder.h"

#include <math.h>

#include "data/cells/number.h"
#include "data/formats/libsvm.h"
#include "data/row.h"

static void bad_row_clear(gpointer data) {
    g_free(((sheaf_bad_row *)data)->cause);
}

sheaf_piece *sheaf_piece_new(const sheaf_data_options *options, const sheaf_header *header,
                             const sheaf_spellings *spellings) {
    sheaf_row_layout layout = sheaf_row_layout_of(options);
    sheaf_piece *piece = g_new(sheaf_piece, 1);
    *piece = (sheaf_piece){
        .options = options,
        .header = header,
        .layout = layout,
        .spellings = spellings,
        .finds = spellings ? g_new0(sheaf_finds, 1) : NULL,
        .data = g_byte_array_new(),
        .bag_keys = g_array_new(false, false, sizeof(uint64_t)),
        .bad = g_array_new(false, false, sizeof(sheaf_bad_row)),
        .row_lines = g_array_new(false, false, sizeof(size_t)),
        .seeds = g_new0(uint64_t, layout.categorical + layout.multi_hot + 1),
        .cells = g_new0(sheaf_cell, header->cells + 1),
        .scratch = g_string_new(NULL),
        .copies = g_string_chunk_new(4096),
        .features = g_array_new(false, false, sizeof(sheaf_feature)),
    };
    g_array_set_clear_func(piece->bad, bad_row_clear);
    for (uint32_t i = 0; i < layout.categorical; i++)
        piece->seeds[i] = sheaf_column_seed(options->categorical[i]);
    for (uint32_t i = 0; i < layout.multi_hot; i++)
        piece->seeds[layout.categorical + i] = sheaf_column_seed(options->multi_hot[i]);
    for (int i = 0; i < SHEAF_KEPT_LOGS; i++) piece->logs[i] = log1p(i);
    return piece;
}

void sheaf_piece_free(sheaf_piece *piece) {
    if (!piece) return;
    g_byte_array_unref(piece->data);
    g_array_unref(piece->bag_keys);
    g_array_unref(piece->bad);
    g_array_unref(piece->row_lines);
    if (piece->finds) g_free(piece->finds->all);
    g_free(piece->finds);
    g_array_unref(piece->features);
    g_string_chunk_free(piece->copies);
    g_free(piece->seeds);
    g_free(piece->cells);
    g_string_free(piece->scratch, true);
    g_free(piece);
}

static char *add_row(sheaf_piece *p, const char *text, sheaf_record record) {
    if (record.problem) return g_strdup(record.problem);
    if (!record.ascii && !g_utf8_validate_len(text, (gsize)(record.end - text), NULL))
        return g_strdup("the text is not UTF-8; name its character set in data.encoding");
    if (record.cells != p->header->cells)
        return g_strdup_printf("the row has %zu cell%s, but there are %zu columns", record.cells,
                               record.cells == 1 ? "" : "s", p->header->cells);
    size_t offset = p->rows * p->layout.stride;
    g_byte_array_set_size(p->data, (guint)(offset + p->layout.stride));
    guint8 *row = memset(p->data->data + offset, 0, p->layout.stride);
    char *bad = p->options->format == SHEAF_DELIMITED
                    ? sheaf_row_from_cells(p, row)
                    : sheaf_row_from_features(p, text, record.end, row);
    p->rows += !bad;
    if (!bad) g_array_append_val(p->row_lines, p->lines);
    return bad;
}

static sheaf_record record_at(const sheaf_piece *p, const char *at) {
    if (p->options->format != SHEAF_DELIMITED) return sheaf_feature_line(at, p->text_end);
    return sheaf_record_split(&p->header->dialect, at, p->text_end, p->cells, p->header->cells);
}

void sheaf_piece_parse(sheaf_piece *piece) {
    piece->lines = piece->rows = piece->point_line = piece->comma_line = 0;
    g_array_set_size(piece->bag_keys, 0);
    g_array_set_size(piece->bad, 0);
    g_array_set_size(piece->row_lines, 0);
    if (piece->finds) sheaf_finds_reset(piece->finds);
    g_string_chunk_clear(piece->copies);

    const char *at = piece->start;

    while (at < piece->limit && piece->bad->len <= piece->options->max_bad_rows) {
        sheaf_record record = record_at(piece, at);
        if (piece->more && sheaf_record_may_go_on(record, at, piece->text_end)) break;
        sheaf_bad_row bad = {piece->lines, record.empty ? NULL : add_row(piece, at, record)};
        if (bad.cause) g_array_append_val(piece->bad, bad);
        piece->lines += record.lines;
        at = record.end;
    }
    if (piece->finds) sheaf_spellings_sift(piece->spellings, piece->finds);
    piece->end = at;
}
