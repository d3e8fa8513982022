/* CSV, and any other text whose lines have cells between delimiters. */
#include "data/formats/columns.h"
#include "data/text/header.h"
#include "data/text/pieces.h"

/* Rows that are split and not yet yielded. */
typedef struct {
    sheaf_chunk chunk;
    size_t room;
    sheaf_cell *cells; /* all of each row's */
    size_t *lines;
    GString *scratch;
    GStringChunk *copies; /* of cells that had escapes */
} pending_rows;

static bool yield(pending_rows *rows, const sheaf_piece *piece) {
    bool go_on = !rows->chunk.rows || piece->sink->take(piece->sink, piece->lane, &rows->chunk);
    rows->chunk.rows = 0;
    g_string_chunk_clear(rows->copies);
    return go_on;
}

static char *problem_of(const sheaf_header *header, const char *text, sheaf_record record) {
    if (record.problem) return g_strdup(record.problem);
    if (!record.ascii && !g_utf8_validate_len(text, (gsize)(record.end - text), NULL))
        return g_strdup("the text is not UTF-8; name its character set in data.encoding");
    if (record.cells != header->cells)
        return g_strdup_printf("the row has %zu cell%s, but there are %zu columns", record.cells,
                               record.cells == 1 ? "" : "s", header->cells);
    return NULL;
}

static void undo_escapes(pending_rows *rows, sheaf_cell *cells, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!cells[i].escaped) continue;
        cells[i] = sheaf_cell_plain(cells[i], rows->scratch);
        cells[i].text = g_string_chunk_insert_len(rows->copies, cells[i].text, cells[i].length);
    }
}

static void split_records(const sheaf_header *header, sheaf_piece *piece, pending_rows *rows) {
    for (bool go_on = true; go_on && piece->at < piece->limit;) {
        sheaf_cell *cells = rows->cells + rows->chunk.rows * header->cells;
        sheaf_record record =
            sheaf_record_split(&header->dialect, piece->at, piece->text_end, cells, header->cells);
        if (piece->more && sheaf_record_may_go_on(record, piece->at, piece->text_end)) break;
        g_autofree char *problem = record.empty ? NULL : problem_of(header, piece->at, record);
        if (problem) {
            go_on = yield(rows, piece) &&
                    piece->sink->reject(piece->sink, piece->lane, piece->lines, problem);
        } else if (!record.empty) {
            if (!record.ascii) undo_escapes(rows, cells, header->cells);
            rows->lines[rows->chunk.rows++] = piece->lines;
            if (rows->chunk.rows == rows->room) go_on = yield(rows, piece);
        }
        piece->lines += record.lines;
        piece->at = record.end;
    }
    yield(rows, piece);
}

static void parse_piece(sheaf_piece *piece, void *data) {
    const sheaf_header *header = data;
    size_t room = SHEAF_CHUNK_CELLS / MAX(header->cells, 1) + 1;
    g_autofree sheaf_cell *cells = g_new(sheaf_cell, room * header->cells + 1);
    g_autofree size_t *lines = g_new(size_t, room);
    g_autofree sheaf_column *columns = g_new(sheaf_column, header->wanted + 1);
    for (size_t i = 0; i < header->wanted && header->cells; i++)
        columns[i] = header->places[i] == SHEAF_NO_COLUMN
                         ? header->defaults[i]
                         : (sheaf_column){cells + header->places[i], header->cells};
    g_autoptr(GString) scratch = g_string_new(NULL);
    g_autoptr(GStringChunk) copies = g_string_chunk_new(4096);
    pending_rows rows = {.chunk = {.columns = columns,
                                   .lines = lines,
                                   .decimal_comma = *header->dialect.delimiter == ';'},
                         .room = room,
                         .cells = cells,
                         .lines = lines,
                         .scratch = scratch,
                         .copies = copies};
    split_records(header, piece, &rows);
}

static bool read_delimited(const sheaf_read_request *request, sheaf_row_sink *sink,
                           GError **error) {
    g_autoptr(sheaf_window) w =
        sheaf_window_open(request->path, request->options->encoding, SHEAF_TOP_LINES, error);
    if (!w) return false;
    g_autoptr(sheaf_header) header =
        sheaf_header_read(w->at, sheaf_window_whole_lines(w), request, error);
    if (!header) {
        g_prefix_error(error, "%s:", request->path);
        return sheaf_window_explain(w, error);
    }
    w->at = header->rows;
    w->line = header->first_line;
    return sheaf_pieces_read(w, sink, parse_piece, header, error);
}

const sheaf_format sheaf_format_delimited = {.name = "delimited", .read = read_delimited};
