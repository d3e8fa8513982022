/* The rows of a job that follows files, as one process writes them and every worker reads them.
 *
 * Each file is a set of rows that is named after the step at which workers take it up, and whose
 * manifest says what the run trains before it. Sets are only added, and are removed once a
 * checkpoint covers them, so a step's rows never change. A set without rows ends the stream. */
#pragma once

#include "data/segments.h"

typedef struct {
    sheaf_storage *storage;
    const char *folder;
    const sheaf_schema *schema;
} sheaf_stream;

/* The name of the set that workers take up after `step`. */
char *sheaf_stream_name(int64_t step);

/* Opens the set that workers take up after `step`, or leaves `*rows` NULL if it is not there. */
bool sheaf_stream_next(const sheaf_stream *stream, int64_t step, sheaf_row_set **rows,
                       GError **error);
/* The same for the latest set that they took up before `step`. */
bool sheaf_stream_latest(const sheaf_stream *stream, int64_t step, sheaf_row_set **rows,
                         GError **error);

/* Tells workers that nothing comes after `step`. */
bool sheaf_stream_end(const sheaf_stream *stream, int64_t step, GError **error);

/* Removes every set, whole or not. */
bool sheaf_stream_clear(sheaf_storage *storage, const char *folder, GError **error);
