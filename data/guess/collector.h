/* Adds the top rows of files to a sample whose columns are known. */
#pragma once

#include "data/guess/sample.h"

typedef struct sheaf_collector sheaf_collector;

sheaf_collector *sheaf_collector_new(sheaf_sample *sample);
void sheaf_collector_free(sheaf_collector *collector);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_collector, sheaf_collector_free)

/* Stops once the sample has that many cells or bytes of text, and it is then no longer whole. */
bool sheaf_collector_read(sheaf_collector *collector, const char *path, size_t most_cells,
                          size_t most_bytes, GError **error);
