#include "data/formats/parquet_schema.h"

#include "data/formats/columns.h"
#include "data/formats/duckdb.h"

enum { LONGEST_DECIMAL = 38 }; /* digits */

#define AS_IT_IS "", ""
#define AS_INTEGER "CAST(", " AS BIGINT)"
#define AS_TEXT "CAST(", " AS VARCHAR)"

/* What each plain type is declared as, and the SQL to put before and after a value of it. */
static const struct {
    sheaf_declared_kind kind;
    const char *before, *after;
} plain_types[] = {
    [DUCKDB_BOOLEAN] = {SHEAF_DECLARED_BOOLEAN, AS_TEXT},
    [DUCKDB_TINYINT] = {SHEAF_DECLARED_INTEGER, AS_INTEGER},
    [DUCKDB_SMALLINT] = {SHEAF_DECLARED_INTEGER, AS_INTEGER},
    [DUCKDB_INTEGER] = {SHEAF_DECLARED_INTEGER, AS_INTEGER},
    [DUCKDB_BIGINT] = {SHEAF_DECLARED_INTEGER, AS_IT_IS},
    [DUCKDB_UTINYINT] = {SHEAF_DECLARED_INTEGER, AS_INTEGER},
    [DUCKDB_USMALLINT] = {SHEAF_DECLARED_INTEGER, AS_INTEGER},
    [DUCKDB_UINTEGER] = {SHEAF_DECLARED_INTEGER, AS_INTEGER},
    [DUCKDB_UBIGINT] = {SHEAF_DECLARED_INTEGER, AS_TEXT},
    [DUCKDB_HUGEINT] = {SHEAF_DECLARED_INTEGER, AS_TEXT},
    [DUCKDB_UHUGEINT] = {SHEAF_DECLARED_INTEGER, AS_TEXT},
    [DUCKDB_FLOAT] = {SHEAF_DECLARED_REAL, AS_IT_IS},
    [DUCKDB_DOUBLE] = {SHEAF_DECLARED_REAL, AS_IT_IS},
    [DUCKDB_DECIMAL] = {SHEAF_DECLARED_REAL, AS_TEXT},
    [DUCKDB_VARCHAR] = {SHEAF_DECLARED_TEXT, AS_IT_IS},
    [DUCKDB_BLOB] = {SHEAF_DECLARED_TEXT, AS_IT_IS},
    [DUCKDB_ENUM] = {SHEAF_DECLARED_TEXT, AS_TEXT},
    [DUCKDB_UUID] = {SHEAF_DECLARED_TEXT, AS_TEXT},
    [DUCKDB_NULL] = {SHEAF_DECLARED_TEXT, AS_TEXT},
    [DUCKDB_TIME] = {SHEAF_DECLARED_TEXT, AS_TEXT},
    [DUCKDB_TIME_NS] = {SHEAF_DECLARED_TEXT, AS_TEXT},
    [DUCKDB_TIME_TZ] = {SHEAF_DECLARED_TEXT, "CAST(CAST(", " AS TIME) AS VARCHAR)"},
    [DUCKDB_DATE] = {SHEAF_DECLARED_TIME, AS_TEXT},
    [DUCKDB_TIMESTAMP] = {SHEAF_DECLARED_TIME, AS_TEXT},
    [DUCKDB_TIMESTAMP_S] = {SHEAF_DECLARED_TIME, AS_TEXT},
    [DUCKDB_TIMESTAMP_MS] = {SHEAF_DECLARED_TIME, AS_TEXT},
    [DUCKDB_TIMESTAMP_NS] = {SHEAF_DECLARED_TIME, AS_TEXT},
    /* A cast would go by this machine's time zone. */
    [DUCKDB_TIMESTAMP_TZ] = {SHEAF_DECLARED_TIME, "CAST(make_timestamp(epoch_us(",
                             ")) AS VARCHAR)"},
};

/* Each of these three gives the SQL for `value` and sets its kind, or gives NULL. */
static char *plain_sql(duckdb_type *type, const char *value, sheaf_declared_kind *kind) {
    duckdb_type_id id = sheaf_duckdb.get_type_id(type);
    if (id >= G_N_ELEMENTS(plain_types) || !plain_types[id].before) return NULL;
    bool whole = id == DUCKDB_DECIMAL && !sheaf_duckdb.decimal_scale(type);
    *kind = whole ? SHEAF_DECLARED_INTEGER : plain_types[id].kind;
    return g_strconcat(plain_types[id].before, value, plain_types[id].after, NULL);
}

static char *field_of(const char *value, size_t field) {
    return g_strdup_printf("struct_extract_at(%s, %zu)", value, field + 1);
}

static char *pair_sql(duckdb_type *type, const char *value, sheaf_declared_kind *kind) {
    if (sheaf_duckdb.struct_type_child_count(type) != 2) return NULL;
    char *halves[2];
    for (size_t i = 0; i < 2; i++) {
        g_autoptr(duckdb_type) half = sheaf_duckdb.struct_type_child_type(type, i);
        g_autofree char *field = field_of(value, i);
        halves[i] = plain_sql(half, field, kind);
    }
    g_autofree char *id = halves[0];
    g_autofree char *weight = halves[1];
    *kind = SHEAF_DECLARED_PAIR;
    return id && weight ? g_strdup_printf("if(%s IS NULL, NULL, row(%s, %s))", value, id, weight)
                        : NULL;
}

/* A map is a list of pairs. */
static char *list_sql(duckdb_type *type, const char *value, sheaf_declared_kind *kind) {
    g_autoptr(duckdb_type) item_type = sheaf_duckdb.list_type_child_type(type);
    bool pairs = sheaf_duckdb.get_type_id(item_type) == DUCKDB_STRUCT;
    g_autofree char *item = (pairs ? pair_sql : plain_sql)(item_type, "item", kind);
    if (!item) return NULL;
    if (g_str_equal(item, "item")) return g_strdup(value);
    bool map = sheaf_duckdb.get_type_id(type) == DUCKDB_MAP;
    return g_strdup_printf("list_transform(%s(%s), lambda item: %s)", map ? "map_entries" : "",
                           value, item);
}

/* A struct cannot be used itself, but each of its fields is a column too. */
static void add_column(sheaf_parquet_schema *schema, const char *name, duckdb_type *type,
                       const char *value, bool readable) {
    duckdb_type_id id = sheaf_duckdb.get_type_id(type);
    sheaf_declared_column column = {.name = g_strdup(name),
                                    .list = id == DUCKDB_LIST || id == DUCKDB_MAP};
    char *sql = readable ? (column.list ? list_sql : plain_sql)(type, value, &column.kind) : NULL;
    if (!sql) column.kind = SHEAF_DECLARED_UNUSABLE;
    g_array_append_val(schema->description.columns, column);
    g_ptr_array_add(schema->expressions, sql);
    for (size_t i = 0; id == DUCKDB_STRUCT && i < sheaf_duckdb.struct_type_child_count(type); i++) {
        g_autoptr(duckdb_type) field_type = sheaf_duckdb.struct_type_child_type(type, i);
        char *field_name = sheaf_duckdb.struct_type_child_name(type, i);
        g_autofree char *dotted = g_strconcat(name, ".", field_name, NULL);
        g_autofree char *field = field_of(value, i);
        sheaf_duckdb.free(field_name);
        add_column(schema, dotted, field_type, field, readable);
    }
}

/* What the file says of a top column, and a query does not. */
typedef struct {
    char *name;        /* a query renames columns that differ only in letter case */
    bool long_decimal; /* it holds one past LONGEST_DECIMAL, which DuckDB reads as wrong doubles */
} top_column;

static void top_column_clear(gpointer column) {
    g_free(((top_column *)column)->name);
}

/* The file lists its tree of columns from the root down, depth first. */
static GArray *read_top_columns(const char *path, GError **error) {
    g_autofree char *sql =
        g_strdup_printf("SELECT name, CAST(coalesce(num_children, 0) AS BIGINT), "
                        "CAST(coalesce(precision, 0) AS BIGINT) FROM parquet_schema('%s') OFFSET 1",
                        path);
    g_autoptr(sheaf_query) query = sheaf_query_new(sql, NULL, error);
    g_autoptr(GArray) tops = g_array_new(false, false, sizeof(top_column));
    g_array_set_clear_func(tops, top_column_clear);
    for (int64_t nested_left = 0;;) {
        g_autoptr(duckdb_chunk) chunk = NULL;
        if (!query || !sheaf_query_fetch(query, &chunk, error)) return NULL;
        if (!chunk) return g_steal_pointer(&tops);
        sheaf_elements names = sheaf_elements_of(sheaf_duckdb.data_chunk_get_vector(chunk, 0));
        const int64_t *children = sheaf_duckdb_integers(chunk, 1);
        const int64_t *digits = sheaf_duckdb_integers(chunk, 2);
        for (size_t i = 0; i < sheaf_duckdb.data_chunk_get_size(chunk); i++) {
            sheaf_cell name = sheaf_element_text(names, i);
            if (!nested_left)
                g_array_append_vals(
                    tops, &(top_column){.name = g_utf8_make_valid(name.text, name.length)}, 1);
            g_array_index(tops, top_column, tops->len - 1).long_decimal |=
                digits[i] > LONGEST_DECIMAL;
            nested_left = MAX(nested_left - 1, 0) + children[i];
        }
    }
}

static bool read_row_count(const char *path, int64_t *rows, GError **error) {
    g_autofree char *sql = g_strdup_printf(
        "SELECT CAST(coalesce(num_rows, 0) AS BIGINT) FROM parquet_file_metadata('%s')", path);
    g_autoptr(sheaf_query) query = sheaf_query_new(sql, NULL, error);
    g_autoptr(duckdb_chunk) chunk = NULL;
    if (!query || !sheaf_query_fetch(query, &chunk, error)) return false;
    if (!chunk) return sheaf_refuse(error, "its footer gives no number of rows");
    *rows = *sheaf_duckdb_integers(chunk, 0);
    return true;
}

static bool read_columns(sheaf_parquet_schema *schema, const char *path, GError **error) {
    g_autofree char *sql = g_strdup_printf("FROM %s LIMIT 0", schema->table);
    g_autoptr(sheaf_query) query = sheaf_query_new(sql, NULL, error);
    g_autoptr(GArray) tops = query ? read_top_columns(path, error) : NULL;
    if (!tops) return false;
    if (tops->len != sheaf_duckdb.column_count(&query->result))
        return sheaf_refuse(error, "its schema is not a tree of columns");
    for (guint i = 0; i < tops->len; i++) {
        const top_column *top = &g_array_index(tops, top_column, i);
        g_autoptr(duckdb_type) type = sheaf_duckdb.column_logical_type(&query->result, i);
        g_autofree char *position = g_strdup_printf("#%u", i + 1);
        add_column(schema, top->name, type, position, !top->long_decimal);
    }
    return true;
}

sheaf_parquet_schema *sheaf_parquet_schema_read(const char *path, GError **error) {
    g_autoptr(sheaf_parquet_schema) schema = g_new(sheaf_parquet_schema, 1);
    *schema = (sheaf_parquet_schema){
        .description = sheaf_description_empty(),
        .expressions = g_ptr_array_new_with_free_func(g_free),
        .table = g_strdup_printf("read_parquet('%s')", path),
    };
    return read_columns(schema, path, error) &&
                   read_row_count(path, &schema->description.rows, error)
               ? g_steal_pointer(&schema)
               : NULL;
}

void sheaf_parquet_schema_free(sheaf_parquet_schema *schema) {
    if (!schema) return;
    sheaf_description_clear(&schema->description);
    g_ptr_array_unref(schema->expressions);
    g_free(schema->table);
    g_free(schema);
}
