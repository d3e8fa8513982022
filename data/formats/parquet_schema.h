/* A Parquet file's columns, and for each the SQL that gives it in a type that cells can hold:
 * BIGINT, FLOAT, DOUBLE, VARCHAR or BLOB, or a list of those or of pairs of those. */
#pragma once

#include "data/formats/format.h"

typedef struct {
    sheaf_description description;
    GPtrArray *expressions; /* one for each column; NULL for an unusable one */
    char *table;            /* the SQL that follows FROM */
} sheaf_parquet_schema;

/* `path` must have no quote or glob character. An error gives the cause alone. */
sheaf_parquet_schema *sheaf_parquet_schema_read(const char *path, GError **error);
void sheaf_parquet_schema_free(sheaf_parquet_schema *schema);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_parquet_schema, sheaf_parquet_schema_free)
