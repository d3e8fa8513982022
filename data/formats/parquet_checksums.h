/* Checks the CRCs that some writers, Spark among them, give a Parquet file's pages. DuckDB ignores
 * them, and so reads many a damaged page as other values. */
#pragma once

#include <stdio.h>

#include "base/error.h"

/* Checks the pages of `columns`, which are named as the file's description has them. An error reads
 * "row: cause". */
bool sheaf_parquet_check_pages(FILE *file, char *const *columns, GError **error);
