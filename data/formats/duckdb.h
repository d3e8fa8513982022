/* DuckDB's C library, which is loaded when a file first needs it. Its makers' build comes without
 * a header, so the part of the API that Sheaf uses is declared here.
 *
 * The database is in memory and has no threads: a query runs on the thread that asks for its rows.
 * It downloads nothing and writes no file. */
#pragma once

#include "base/error.h"
#include "data/cells/cell.h"

/* Each is opaque. */
typedef struct duckdb_database duckdb_database;
typedef struct duckdb_config duckdb_config;
typedef struct duckdb_connection duckdb_connection;
typedef struct duckdb_statement duckdb_statement;
typedef struct duckdb_type duckdb_type;
typedef struct duckdb_chunk duckdb_chunk;   /* up to 2,048 rows */
typedef struct duckdb_vector duckdb_vector; /* a column of a chunk, or a part of a nested one */

typedef struct {
    uint64_t reserved[6];
} duckdb_result;

typedef enum {
    DUCKDB_BOOLEAN = 1,
    DUCKDB_TINYINT,
    DUCKDB_SMALLINT,
    DUCKDB_INTEGER,
    DUCKDB_BIGINT,
    DUCKDB_UTINYINT,
    DUCKDB_USMALLINT,
    DUCKDB_UINTEGER,
    DUCKDB_UBIGINT,
    DUCKDB_FLOAT,
    DUCKDB_DOUBLE,
    DUCKDB_TIMESTAMP,
    DUCKDB_DATE,
    DUCKDB_TIME,
    DUCKDB_INTERVAL,
    DUCKDB_HUGEINT,
    DUCKDB_VARCHAR,
    DUCKDB_BLOB,
    DUCKDB_DECIMAL,
    DUCKDB_TIMESTAMP_S,
    DUCKDB_TIMESTAMP_MS,
    DUCKDB_TIMESTAMP_NS,
    DUCKDB_ENUM,
    DUCKDB_LIST,
    DUCKDB_STRUCT,
    DUCKDB_MAP,
    DUCKDB_UUID,
    DUCKDB_TIME_TZ = 30,
    DUCKDB_TIMESTAMP_TZ,
    DUCKDB_UHUGEINT,
    DUCKDB_NULL = 36,
    DUCKDB_TIME_NS = 39,
} duckdb_type_id;

/* An element of a VARCHAR or BLOB vector. */
typedef union {
    struct {
        uint32_t length;
        char bytes[12];
    } within;
    struct {
        uint32_t length;
        char prefix[4];
        const char *bytes;
    } beyond;
} duckdb_string;

/* An element of a LIST vector: a range of its child vector. */
typedef struct {
    uint64_t offset, length;
} duckdb_list;

/* Each is `duckdb_NAME` in the library. One that gives an int gives 0 for success. */
#define SHEAF_DUCKDB_FUNCTIONS(F)                                                                  \
    F(int, create_config, duckdb_config **)                                                        \
    F(int, set_config, duckdb_config *, const char *, const char *)                                \
    F(void, destroy_config, duckdb_config **)                                                      \
    F(int, open_ext, const char *, duckdb_database **, duckdb_config *, char **)                   \
    F(int, connect, duckdb_database *, duckdb_connection **)                                       \
    F(void, disconnect, duckdb_connection **)                                                      \
    F(void, free, void *)                                                                          \
    F(int, prepare, duckdb_connection *, const char *, duckdb_statement **)                        \
    F(const char *, prepare_error, duckdb_statement *)                                             \
    F(void, destroy_prepare, duckdb_statement **)                                                  \
    F(int, bind_varchar_length, duckdb_statement *, uint64_t, const char *, uint64_t)              \
    F(int, execute_prepared_streaming, duckdb_statement *, duckdb_result *)                        \
    F(const char *, result_error, duckdb_result *)                                                 \
    F(void, destroy_result, duckdb_result *)                                                       \
    F(uint64_t, column_count, duckdb_result *)                                                     \
    F(duckdb_type *, column_logical_type, duckdb_result *, uint64_t)                               \
    F(duckdb_type_id, get_type_id, duckdb_type *)                                                  \
    F(uint8_t, decimal_scale, duckdb_type *)                                                       \
    F(duckdb_type *, list_type_child_type, duckdb_type *)                                          \
    F(uint64_t, struct_type_child_count, duckdb_type *)                                            \
    F(char *, struct_type_child_name, duckdb_type *, uint64_t)                                     \
    F(duckdb_type *, struct_type_child_type, duckdb_type *, uint64_t)                              \
    F(void, destroy_logical_type, duckdb_type **)                                                  \
    F(duckdb_chunk *, fetch_chunk, duckdb_result)                                                  \
    F(uint64_t, data_chunk_get_size, duckdb_chunk *)                                               \
    F(duckdb_vector *, data_chunk_get_vector, duckdb_chunk *, uint64_t)                            \
    F(void, destroy_data_chunk, duckdb_chunk **)                                                   \
    F(duckdb_type *, vector_get_column_type, duckdb_vector *)                                      \
    F(void *, vector_get_data, duckdb_vector *)                                                    \
    F(uint64_t *, vector_get_validity, duckdb_vector *)                                            \
    F(duckdb_vector *, list_vector_get_child, duckdb_vector *)                                     \
    F(duckdb_vector *, struct_vector_get_child, duckdb_vector *, uint64_t)

#define SHEAF_DUCKDB_POINTER(result, name, ...) result (*name)(__VA_ARGS__);
/* Usable once a query has been made. */
extern struct sheaf_duckdb_functions { SHEAF_DUCKDB_FUNCTIONS(SHEAF_DUCKDB_POINTER) } sheaf_duckdb;

/* Loads the library if need be. `what` is the kind of file that needs it, for the error. */
bool sheaf_duckdb_load(const char *what, GError **error);

/* A query whose rows are computed as they are fetched. One thread at a time may use it. */
typedef struct {
    duckdb_connection *connection;
    duckdb_statement *statement;
    duckdb_result result;
} sheaf_query;

/* `argument` is valid UTF-8 for the query's $1, or NULL. Errors here give DuckDB's cause alone. */
sheaf_query *sheaf_query_new(const char *sql, const GString *argument, GError **error);
void sheaf_query_free(sheaf_query *query);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_query, sheaf_query_free)

/* Sets `*chunk` to the next rows, which the caller frees, or to NULL after the last. */
bool sheaf_query_fetch(sheaf_query *query, duckdb_chunk **chunk, GError **error);

static inline void sheaf_duckdb_chunk_free(duckdb_chunk *chunk) {
    sheaf_duckdb.destroy_data_chunk(&chunk);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(duckdb_chunk, sheaf_duckdb_chunk_free)

static inline void sheaf_duckdb_type_free(duckdb_type *type) {
    sheaf_duckdb.destroy_logical_type(&type);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(duckdb_type, sheaf_duckdb_type_free)

/* A column of BIGINT that has no null. */
static inline const int64_t *sheaf_duckdb_integers(duckdb_chunk *chunk, size_t column) {
    return sheaf_duckdb.vector_get_data(sheaf_duckdb.data_chunk_get_vector(chunk, column));
}

/* A vector's elements, and which of them are null. */
typedef struct {
    const void *data;
    const uint64_t *validity; /* NULL if none is null */
} sheaf_elements;

static inline sheaf_elements sheaf_elements_of(duckdb_vector *vector) {
    return (sheaf_elements){.data = sheaf_duckdb.vector_get_data(vector),
                            .validity = sheaf_duckdb.vector_get_validity(vector)};
}

static inline bool sheaf_element_is_null(sheaf_elements elements, size_t i) {
    return elements.validity && !(elements.validity[i / 64] >> i % 64 & 1);
}

/* The bytes of a VARCHAR or BLOB as they stand, or none for a null. */
static inline sheaf_cell sheaf_element_text(sheaf_elements elements, size_t i) {
    if (sheaf_element_is_null(elements, i)) return sheaf_cell_span("", 0);
    const duckdb_string *string = (const duckdb_string *)elements.data + i;
    bool within = string->within.length <= sizeof string->within.bytes;
    return sheaf_cell_span(within ? string->within.bytes : string->beyond.bytes,
                           string->within.length);
}
