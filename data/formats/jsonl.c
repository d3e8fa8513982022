/* JSON lines: an object on each line, whose keys are the columns. No type is guessed, so a value
 * means the same whatever other rows hold. */
#include "data/formats/columns.h"
#include "data/formats/json_cell.h"
#include "data/formats/json_keys.h"
#include "data/formats/json_lines.h"

typedef struct {
    const sheaf_read_request *request;
    size_t wanted;   /* columns that the request names */
    int *places;     /* of each of those among the file's keys, or SHEAF_NO_COLUMN */
    char *selection; /* SQL for a line's list of the wanted values; null if it is not JSON */
    GError *failure; /* of DuckDB itself, in any lane */
} plan;

/* Rows that are parsed and not yet yielded. */
typedef struct {
    const plan *plan;
    const sheaf_piece *piece;
    sheaf_chunk chunk;
    size_t room;
    sheaf_cell *cells; /* a row after another */
    size_t *lines;
    GPtrArray *blocks; /* that the cells point into */
} pending_rows;

/* Each of these four gives false once the rest of the piece is not needed. */
static bool yield(pending_rows *rows) {
    sheaf_row_sink *sink = rows->piece->sink;
    bool go_on = !rows->chunk.rows || sink->take(sink, rows->piece->lane, &rows->chunk);
    rows->chunk.rows = 0;
    g_ptr_array_set_size(rows->blocks, 0);
    return go_on;
}

static bool reject(pending_rows *rows, const sheaf_json_line *line, const char *cause) {
    sheaf_row_sink *sink = rows->piece->sink;
    return yield(rows) && sink->reject(sink, rows->piece->lane, line->number, cause);
}

static bool add_row(pending_rows *rows, const sheaf_json_line *line, sheaf_elements values,
                    size_t first) {
    const plan *p = rows->plan;
    sheaf_cell *cells = rows->cells + rows->chunk.rows * p->wanted;
    for (size_t i = 0; i < p->wanted; i++) {
        cells[i] = sheaf_cell_of("");
        if (p->places[i] == SHEAF_NO_COLUMN) continue;
        const char *problem =
            sheaf_json_cell(sheaf_element_text(values, first + i), rows->blocks, &cells[i]);
        if (!problem) continue;
        g_autofree char *cause =
            g_strdup_printf("column \"%s\" %s", p->request->columns[i], problem);
        return reject(rows, line, cause);
    }
    rows->lines[rows->chunk.rows++] = line->number;
    return rows->chunk.rows < rows->room || yield(rows);
}

/* Takes lines from `*next` on: one for each row of the chunk, and those that have a problem. */
static bool add_chunk(pending_rows *rows, duckdb_chunk *chunk, const GArray *lines, guint *next) {
    duckdb_vector *vector = sheaf_duckdb.data_chunk_get_vector(chunk, 0);
    sheaf_elements lists = sheaf_elements_of(vector);
    sheaf_elements values = sheaf_elements_of(sheaf_duckdb.list_vector_get_child(vector));
    size_t size = sheaf_duckdb.data_chunk_get_size(chunk);
    for (size_t row = 0; *next < lines->len; ++*next) {
        const sheaf_json_line *line = &g_array_index(lines, sheaf_json_line, *next);
        if (!line->problem && row == size) break;
        g_autofree char *cause = line->problem                       ? g_strdup(line->problem)
                                 : sheaf_element_is_null(lists, row) ? sheaf_json_line_explain(line)
                                                                     : NULL;
        if (cause ? !reject(rows, line, cause)
                  : !add_row(rows, line, values, ((const duckdb_list *)lists.data)[row].offset))
            return false;
        row += !line->problem;
    }
    return yield(rows);
}

static void parse_piece(sheaf_piece *piece, void *data) {
    plan *p = data;
    size_t room = SHEAF_CHUNK_CELLS / MAX(p->wanted, 1) + 1;
    g_autofree sheaf_cell *cells = g_new(sheaf_cell, room * p->wanted + 1);
    g_autofree size_t *numbers = g_new(size_t, room);
    g_autofree sheaf_column *columns = g_new(sheaf_column, p->wanted + 1);
    for (size_t i = 0; i < p->wanted; i++)
        columns[i] = p->places[i] == SHEAF_NO_COLUMN && sheaf_column_has_default(p->request, i)
                         ? p->request->defaults[i]
                         : (sheaf_column){.cells = cells + i, .stride = p->wanted};
    g_autoptr(GPtrArray) blocks = g_ptr_array_new_with_free_func(g_free);
    pending_rows rows = {.plan = p,
                         .piece = piece,
                         .chunk = {.columns = columns, .lines = numbers},
                         .room = room,
                         .cells = cells,
                         .lines = numbers,
                         .blocks = blocks};
    g_autoptr(GArray) lines = sheaf_json_lines_take(piece);
    g_autoptr(GError) failure = NULL;
    g_autoptr(sheaf_query) query = sheaf_json_lines_select(lines, p->selection, &failure);
    for (guint next = 0; query && next < lines->len;) {
        g_autoptr(duckdb_chunk) chunk = NULL;
        if (!sheaf_query_fetch(query, &chunk, &failure) || !chunk ||
            !add_chunk(&rows, chunk, lines, &next))
            break;
    }
    if (failure && g_atomic_pointer_compare_and_exchange(&p->failure, NULL, failure))
        failure = NULL;
}

static char *selection_of(const plan *p, const sheaf_json_keys *keys) {
    GString *sql = g_string_new("TRY(json_extract(line, [");
    for (size_t i = 0; i < MAX(p->wanted, 1); i++) {
        bool there = i < p->wanted && p->places[i] != SHEAF_NO_COLUMN;
        g_autoptr(GString) pointer =
            g_string_new(there ? keys->pointers->pdata[p->places[i]] : "/");
        g_string_replace(pointer, "'", "''", 0);
        g_string_append_printf(sql, "'%s', ", pointer->str);
    }
    return g_string_free(g_string_append(sql, "]))"), false);
}

/* A file without rows is empty, or has only bad lines, which the read then names. */
static bool find_columns(const plan *p, const sheaf_json_keys *keys, GError **error) {
    bool found = sheaf_columns_find(p->request, &keys->description, p->places,
                                    keys->has_rows ? error : NULL);
    if (found || !keys->has_rows) return true;
    g_prefix_error(error, "%s:1: ", p->request->path);
    return false;
}

static bool read_jsonl(const sheaf_read_request *request, sheaf_row_sink *sink, GError **error) {
    const char *encoding = request->options->encoding;
    g_autoptr(sheaf_json_keys) keys =
        sheaf_json_keys_read(request->path, encoding, request->columns, error);
    size_t wanted = g_strv_length((GStrv)request->columns);
    g_autofree int *places = g_new(int, wanted + 1);
    plan p = {.request = request, .wanted = wanted, .places = places};
    if (!keys || !find_columns(&p, keys, error)) return false;
    g_autofree char *selection = p.selection = selection_of(&p, keys);
    g_autoptr(sheaf_window) window = sheaf_window_open(request->path, encoding, 1, error);
    bool read = window && sheaf_pieces_read(window, sink, parse_piece, &p, error);
    g_autoptr(GError) failure = p.failure;
    return read && (!failure || sheaf_fail(error, "%s: %s", request->path, failure->message));
}

static bool describe(const char *path, const sheaf_format_options *options,
                     sheaf_description *description, GError **error) {
    g_autoptr(sheaf_json_keys) keys = sheaf_json_keys_read(path, options->encoding, NULL, error);
    if (!keys) return false;
    *description = keys->description;
    g_array_ref(description->columns);
    return true;
}

/* A JSON array of objects is taken too, so that it is refused in the right words. */
static bool recognises(const char *name, const char *head, size_t length) {
    static const char *const start =
        "^(\xef\xbb\xbf)?\\s*(\\[\\s*)?"
        "(?![^\\n]*}\\t)" /* not JSON in a cell of a tab-separated file */
        "{\\s*(\"([^\"\\\\]|\\\\.)*\"\\s*:|}\\s*{)"; /* a key, which a list like {1,2} lacks */
    g_autofree char *text = g_strndup(head, length);
    return g_regex_match_simple("\\.(jsonl|ndjson)(\\.gz|\\.zst)?$", name, G_REGEX_RAW, 0) ||
           g_regex_match_simple(start, text, G_REGEX_RAW, 0);
}

const sheaf_format sheaf_format_jsonl = {
    .name = "jsonl", .recognises = recognises, .read = read_jsonl, .describe = describe};
