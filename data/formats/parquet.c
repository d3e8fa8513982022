/* Parquet, through DuckDB. One query streams the wanted columns in file order. The reading thread
 * decodes a piece for each lane in turn, while the lanes before it already encode theirs. */
#include <inttypes.h>

#include "base/file.h"
#include "data/formats/columns.h"
#include "data/formats/parquet_cells.h"
#include "data/formats/parquet_checksums.h"
#include "data/formats/parquet_schema.h"
#include "data/text/unpack.h"

#define MAGIC "PAR1"

enum {
    PIECE_CELLS = 1 << 17,
    MOST_PIECE_ROWS = 1 << 14,
    READ_AHEAD_ROWS = 1 << 14, /* a query decodes fewer than this before they are fetched */
};

/* DuckDB gets the file's alias, since it would take a name for a glob, a URL or partitions. */
typedef struct {
    const char *path;
    FILE *file;
    char *alias;
    sheaf_parquet_schema *schema;
} source;

static void source_clear(source *s) {
    sheaf_parquet_schema_free(s->schema);
    g_free(s->alias);
    if (s->file) fclose(s->file);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(source, source_clear)

/* `column` is NULL where it is not known. */
static bool refuse_damage(const source *s, int64_t row, const char *column, const GError *cause,
                          GError **error) {
    g_autoptr(GString) text = g_string_new(cause->message);
    g_string_replace(text, s->alias, s->path, 0);
    g_autofree char *part = column ? g_strdup_printf("column \"%s\" of ", column) : g_strdup("");
    return sheaf_refuse(error, "%s:%" PRId64 ": %sthe Parquet file cannot be read%s: %s", s->path,
                        row, part, s->schema ? " at or soon after this row" : "", text->str);
}

static bool open_source(source *s, GError **error) {
    if (!sheaf_duckdb_load("Parquet", error)) {
        g_prefix_error(error, "%s: ", s->path);
        return false;
    }
    s->file = sheaf_unpacked_file(s->path, error);
    if (!s->file) return false;
    s->alias = sheaf_file_alias(s->file);
    g_autoptr(GError) cause = NULL;
    s->schema = sheaf_parquet_schema_read(s->alias, &cause);
    return s->schema || refuse_damage(s, 1, NULL, cause, error);
}

typedef struct {
    const sheaf_read_request *request;
    const source *source;
    sheaf_row_sink *sink;
    size_t wanted; /* columns that the request names */
    int *places;   /* of each of those in the schema, or SHEAF_NO_COLUMN */
    sheaf_query *query;
    int64_t fetched; /* rows */
    bool ended;
} scan;

typedef struct {
    const scan *scan;
    int number;
    GPtrArray *converters; /* one for each wanted column */
    GPtrArray *chunks;     /* of its piece */
    int64_t first_row;     /* of its piece, from 1 */
    GThread *thread;
} lane;

static bool is_utf8(sheaf_cell cell) {
    bool nested = cell.kind == SHEAF_CELL_LIST || cell.kind == SHEAF_CELL_PAIR;
    for (uint32_t i = 0; nested && i < cell.length; i++)
        if (!is_utf8(cell.items[i])) return false;
    return cell.kind != SHEAF_CELL_TEXT || g_utf8_validate_len(cell.text, cell.length, NULL);
}

/* The number of rows before the first whose bytes are not text, and that row's column. */
static size_t count_sound_rows(const lane *l, const sheaf_chunk *rows, size_t *culprit) {
    size_t sound = rows->rows;
    for (size_t i = 0; i < l->scan->wanted; i++) {
        if (!sheaf_converter_has_doubts(l->converters->pdata[i])) continue;
        size_t row = 0;
        while (row < sound && is_utf8(rows->columns[i].cells[row])) row++;
        if (row < sound) *culprit = i;
        sound = row;
    }
    return sound;
}

/* Yields a chunk in slices that fit the cache. `line` is that of its first row. */
static bool yield_chunk(const lane *l, duckdb_chunk *chunk, size_t line) {
    const scan *s = l->scan;
    size_t room = SHEAF_CHUNK_CELLS / MAX(s->wanted, 1) + 1;
    g_autofree sheaf_column *columns = g_new(sheaf_column, s->wanted + 1);
    g_autofree size_t *lines = g_new(size_t, room);
    for (size_t from = 0, size = sheaf_duckdb.data_chunk_get_size(chunk); from < size;) {
        sheaf_chunk rows = {.rows = MIN(room, size - from), .columns = columns, .lines = lines};
        for (size_t i = 0; i < rows.rows; i++) lines[i] = line + from + i;
        for (size_t i = 0; i < s->wanted; i++) {
            duckdb_vector *vector = sheaf_duckdb.data_chunk_get_vector(chunk, i);
            const sheaf_cell *cells =
                sheaf_converter_run(l->converters->pdata[i], vector, from, rows.rows);
            columns[i] = s->places[i] == SHEAF_NO_COLUMN
                             ? s->request->defaults[i]
                             : (sheaf_column){.cells = cells, .stride = 1};
        }
        size_t culprit = s->wanted;
        rows.rows = count_sound_rows(l, &rows, &culprit);
        if (rows.rows && !s->sink->take(s->sink, l->number, &rows)) return false;
        from += rows.rows;
        if (culprit == s->wanted) continue;
        g_autofree char *cause =
            g_strdup_printf("column \"%s\": it has a NUL, or bytes that are not UTF-8",
                            s->request->columns[culprit]);
        if (!s->sink->reject(s->sink, l->number, line + from++, cause)) return false;
    }
    return true;
}

static gpointer yield_piece(gpointer data) {
    const lane *l = data;
    l->scan->sink->begin(l->scan->sink, l->number);
    size_t line = 0;
    for (guint i = 0; i < l->chunks->len && yield_chunk(l, l->chunks->pdata[i], line); i++)
        line += sheaf_duckdb.data_chunk_get_size(l->chunks->pdata[i]);
    return NULL;
}

static bool fetch_piece(scan *s, lane *l, GError **error) {
    g_ptr_array_set_size(l->chunks, 0);
    l->first_row = s->fetched + 1;
    size_t most_rows = MIN(s->sink->most_rows ?: SIZE_MAX, MOST_PIECE_ROWS);
    for (size_t rows = 0; !s->ended && rows < most_rows && rows * s->wanted < PIECE_CELLS;) {
        duckdb_chunk *chunk = NULL;
        if (!sheaf_query_fetch(s->query, &chunk, error)) return false;
        s->ended = !chunk;
        if (!chunk) break;
        g_ptr_array_add(l->chunks, chunk);
        rows += sheaf_duckdb.data_chunk_get_size(chunk);
        s->fetched = l->first_row - 1 + (int64_t)rows;
    }
    return true;
}

/* DuckDB's errors name no column, so each is read alone, to beyond where the query stopped. */
static bool refuse_damaged_column(const scan *s, const GError *cause, GError **error) {
    const sheaf_parquet_schema *schema = s->source->schema;
    for (size_t i = 0; i < s->wanted; i++) {
        if (s->places[i] == SHEAF_NO_COLUMN) continue;
        const char *value = schema->expressions->pdata[s->places[i]];
        g_autofree char *sql = g_strdup_printf("SELECT %s FROM %s", value, schema->table);
        g_autoptr(GError) own = NULL;
        g_autoptr(sheaf_query) query = sheaf_query_new(sql, NULL, &own);
        int64_t row = 1;
        while (query && row <= s->fetched + READ_AHEAD_ROWS) {
            g_autoptr(duckdb_chunk) chunk = NULL;
            if (!sheaf_query_fetch(query, &chunk, &own) || !chunk) break;
            row += (int64_t)sheaf_duckdb.data_chunk_get_size(chunk);
        }
        if (own) return refuse_damage(s->source, row, s->request->columns[i], own, error);
    }
    return refuse_damage(s->source, s->fetched + 1, NULL, cause, error);
}

/* Reads a piece in each lane, or until the file ends. */
static bool read_pieces(scan *s, lane *lanes, GError **error) {
    g_autoptr(GError) cause = NULL;
    int busy = 0;
    for (; busy < s->sink->lanes && !s->ended && fetch_piece(s, &lanes[busy], &cause); busy++) {
        bool last = busy + 1 == s->sink->lanes || s->ended;
        lanes[busy].thread = last ? NULL : g_thread_new("parquet", yield_piece, &lanes[busy]);
        if (last) yield_piece(&lanes[busy]);
    }
    for (int i = 0; i < busy; i++)
        if (lanes[i].thread) g_thread_join(lanes[i].thread);
    for (int i = 0; i < busy && !s->sink->satisfied; i++)
        if (!s->sink->commit(s->sink, i, (size_t)lanes[i].first_row, error)) return false;
    return !cause || refuse_damaged_column(s, cause, error);
}

static lane lane_of(scan *s, int number) {
    lane l = {
        .scan = s,
        .number = number,
        .converters = g_ptr_array_new_with_free_func((GDestroyNotify)sheaf_converter_free),
        .chunks = g_ptr_array_new_with_free_func((GDestroyNotify)sheaf_duckdb_chunk_free),
    };
    for (size_t i = 0; i < s->wanted; i++) {
        g_autoptr(duckdb_type) type = sheaf_duckdb.column_logical_type(&s->query->result, i);
        g_ptr_array_add(l.converters, sheaf_converter_new(type));
    }
    return l;
}

/* Looks for the damage that DuckDB reads past. */
static bool check_whole(const scan *s, GError **error) {
    const sheaf_description *file = &s->source->schema->description;
    g_autofree char **names = g_new0(char *, s->wanted + 1);
    for (size_t i = 0, count = 0; i < s->wanted; i++)
        if (s->places[i] != SHEAF_NO_COLUMN)
            names[count++] = g_array_index(file->columns, sheaf_declared_column, s->places[i]).name;
    bool whole = s->fetched == file->rows
                     ? sheaf_parquet_check_pages(s->source->file, names, error)
                     : sheaf_refuse(error,
                                    "%" PRId64 ": the Parquet file is damaged: it has %" PRId64
                                    " rows, but its footer says %" PRId64,
                                    MIN(s->fetched, file->rows) + 1, s->fetched, file->rows);
    if (!whole) g_prefix_error(error, "%s:", s->source->path);
    return whole;
}

static bool read_rows(scan *s, GError **error) {
    int count = s->sink->lanes;
    g_autofree lane *lanes = g_new(lane, (size_t)count);
    for (int i = 0; i < count; i++) lanes[i] = lane_of(s, i);
    bool read = true;
    while (read && !s->ended && !s->sink->satisfied) read = read_pieces(s, lanes, error);
    for (int i = 0; i < count; i++) {
        g_ptr_array_unref(lanes[i].converters);
        g_ptr_array_unref(lanes[i].chunks);
    }
    return read && (s->sink->satisfied || check_whole(s, error));
}

/* The query has a column for each wanted one, and a constant where the file has none. */
static char *plan_query(const scan *s, GError **error) {
    const sheaf_parquet_schema *schema = s->source->schema;
    if (!sheaf_columns_find(s->request, &schema->description, s->places, error)) return NULL;
    g_autoptr(GString) sql = g_string_new("SELECT ");
    for (size_t i = 0; i < s->wanted; i++) {
        const char *value =
            s->places[i] == SHEAF_NO_COLUMN ? "''" : schema->expressions->pdata[s->places[i]];
        if (!value &&
            !sheaf_refuse(error,
                          "column \"%s\" has a type that cannot be used; " SHEAF_USABLE_TYPES,
                          s->request->columns[i]))
            return NULL;
        g_string_append_printf(sql, "%s, ", value);
    }
    g_string_append_printf(sql, "%s FROM %s", s->wanted ? "" : "true", schema->table);
    return g_string_free(g_steal_pointer(&sql), false);
}

static bool read_parquet(const sheaf_read_request *request, sheaf_row_sink *sink, GError **error) {
    g_auto(source) file = {.path = request->path};
    if (!open_source(&file, error)) return false;
    size_t wanted = g_strv_length((GStrv)request->columns);
    g_autofree int *places = g_new(int, wanted + 1);
    scan s = {
        .request = request, .source = &file, .sink = sink, .wanted = wanted, .places = places};
    g_autofree char *sql = plan_query(&s, error);
    if (!sql) {
        g_prefix_error(error, "%s:1: ", request->path);
        return false;
    }
    g_autoptr(GError) cause = NULL;
    g_autoptr(sheaf_query) query = sheaf_query_new(sql, NULL, &cause);
    s.query = query;
    return query ? read_rows(&s, error) : refuse_damaged_column(&s, cause, error);
}

static bool describe(const char *path, const sheaf_format_options *options G_GNUC_UNUSED,
                     sheaf_description *description, GError **error) {
    g_auto(source) file = {.path = path};
    if (!open_source(&file, error)) return false;
    *description = file.schema->description;
    g_array_ref(description->columns);
    return true;
}

/* The byte after the magic starts a Thrift structure, which tells it from a header "PAR1,PAR2". */
static bool recognises(const char *name, const char *head, size_t length) {
    bool has_magic = length > strlen(MAGIC) && !memcmp(head, MAGIC, strlen(MAGIC));
    const char *next = head + strlen(MAGIC);
    return (has_magic && !g_ascii_isprint(*next) && !g_ascii_isspace(*next)) ||
           g_str_has_suffix(name, ".parquet");
}

const sheaf_format sheaf_format_parquet = {
    .name = "parquet", .recognises = recognises, .read = read_parquet, .describe = describe};
