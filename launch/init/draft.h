/* Writes a commented job for a sample. */
#pragma once

#include "data/guess/sample.h"

/* `path` is the data's, absolute. `encoding` may be NULL. */
GString *sheaf_draft_job(const sheaf_sample *sample, const char *path, const char *encoding,
                         GError **error);
