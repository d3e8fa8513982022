/* CSV, and any other text whose lines have cells between delimiters. */
#include "data/formats/columns.h"
#include "data/text/comments.h"
#include "data/text/header.h"
#include "data/text/pieces.h"
#include "data/text/variants.h"

/* Rows that are split and not yet yielded. */
typedef struct {
    sheaf_chunk chunk;
    size_t room;
    sheaf_cell *cells; /* all of each row's */
    size_t *lines;
    GString *scratch;
    GStringChunk *copies;  /* of cells that had escapes */
    const char *next_text; /* the end of the last run of empty records */
} pending_rows;

static bool yield(pending_rows *rows, const sheaf_piece *piece) {
    bool go_on = !rows->chunk.rows || piece->sink->take(piece->sink, piece->lane, &rows->chunk);
    rows->chunk.rows = 0;
    g_string_chunk_clear(rows->copies);
    return go_on;
}

static char *problem_of(const sheaf_header *header, const char *text, sheaf_record record,
                        const sheaf_cell *cells) {
    if (record.problem) return g_strdup(record.problem);
    if (!record.ascii && !g_utf8_validate_len(text, (gsize)(record.end - text), NULL))
        return g_strdup("the text is not UTF-8; name its character set in data.encoding");
    if (record.cells != header->cells)
        return g_strdup_printf("the row has %zu cell%s, but there are %zu columns", record.cells,
                               record.cells == 1 ? "" : "s", header->cells);
    if (header->ends_with_delimiter && cells[header->cells - 1].length)
        return g_strdup_printf("the row has %zu cells, but there are %zu columns", record.cells,
                               header->cells - 1);
    return NULL;
}

static void undo_escapes(pending_rows *rows, sheaf_record record, sheaf_cell *cells) {
    for (size_t i = 0; i < record.cells; i++) {
        if (!cells[i].escaped) continue;
        cells[i] = sheaf_record_plain_cell(record, cells[i], rows->scratch);
        cells[i].text = g_string_chunk_insert_len(rows->copies, cells[i].text, cells[i].length);
    }
}

/* Whether any cell further down has text. Spreadsheets pad a file's end with empty rows. */
static bool has_text_below(const sheaf_header *header, const sheaf_piece *piece,
                           pending_rows *rows) {
    if (!rows->next_text || rows->next_text < piece->at) rows->next_text = piece->at;
    while (rows->next_text < piece->text_end) {
        sheaf_record record =
            sheaf_record_split(&header->dialect, rows->next_text, piece->text_end, NULL, 0);
        if (!record.empty) return true;
        rows->next_text = record.end;
    }
    return piece->more;
}

/* Where each row is answered, an empty one keeps its place, or else the sink hears of it. */
static bool keeps_empty_row(const sheaf_header *header, const sheaf_piece *piece,
                            pending_rows *rows, sheaf_record record) {
    if (!piece->sink->pass_over) return false;
    bool quoted_alone = header->cells == 1 && *piece->at == '"';
    bool within = quoted_alone || has_text_below(header, piece, rows);
    if (within && header->lenient && record.cells == header->cells) return true;
    if (within || record.cells > 1) piece->sink->pass_over(piece->sink, piece->lane, piece->lines);
    return false;
}

static bool is_comment(const sheaf_header *header, const sheaf_piece *piece, sheaf_record record,
                       bool fits) {
    if (fits && !header->dialect.aligned) return false;
    return header->lenient && (sheaf_is_sure_comment(piece->at, piece->text_end) ||
                               (!fits && *piece->at == '#' && record.cells == 1));
}

/* Takes the next record. Gives false if the sink wants no more, or more text must come into view.
 */
static bool take_record(const sheaf_header *header, sheaf_piece *piece, pending_rows *rows) {
    const char *at = piece->at;
    const char *end = piece->text_end;
    sheaf_cell *cells = rows->cells + rows->chunk.rows * header->cells;
    sheaf_record record = sheaf_record_split(&header->dialect, at, end, cells, header->cells);
    if (piece->more && sheaf_record_may_go_on(record, at, end)) return false;
    bool fits = !record.problem && record.cells == header->cells;
    bool is_row = !record.empty || keeps_empty_row(header, piece, rows, record);
    if (!record.empty && is_comment(header, piece, record, fits)) {
        record = (sheaf_record){.end = sheaf_next_line(at, end), .lines = 1};
        is_row = false;
        if (piece->sink->pass_over) piece->sink->pass_over(piece->sink, piece->lane, piece->lines);
    } else if (is_row && !fits && header->lenient) {
        if (piece->more && end - at <= SHEAF_LONGEST_VARIANT) return false;
        sheaf_record_try_variants(&header->dialect, at, end, cells, header->cells, &record);
    }
    g_autofree char *problem = is_row ? problem_of(header, at, record, cells) : NULL;
    bool go_on = true;
    if (problem) {
        go_on = yield(rows, piece) &&
                piece->sink->reject(piece->sink, piece->lane, piece->lines, problem);
    } else if (is_row) {
        if (!record.ascii) undo_escapes(rows, record, cells);
        rows->lines[rows->chunk.rows++] = piece->lines;
        if (rows->chunk.rows == rows->room) go_on = yield(rows, piece);
    }
    piece->lines += record.lines;
    piece->at = record.end;
    return go_on;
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
    while (piece->at < piece->limit && take_record(header, piece, &rows)) continue;
    yield(&rows, piece);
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
