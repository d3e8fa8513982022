/* Turns DuckDB's vectors, of the types that parquet_schema.h names, into cells. */
#pragma once

#include "data/formats/duckdb.h"

/* Converts one column, a range of rows at a time, on one thread. */
typedef struct sheaf_converter sheaf_converter;

sheaf_converter *sheaf_converter_new(duckdb_type *type);
void sheaf_converter_free(sheaf_converter *converter);

/* The cells of rows [from, from + count). They last until the next call, or the vector's end. */
const sheaf_cell *sheaf_converter_run(sheaf_converter *converter, duckdb_vector *vector,
                                      size_t from, size_t count);

/* Whether the last cells may not be valid text: they came from binary values, or one has a NUL. */
bool sheaf_converter_has_doubts(const sheaf_converter *converter);
