/* Writes a commented job for a sample of data. */
#pragma once

#include "data/guess/sample.h"

/* `path` is what the job names as its data. `warn` hears what the user should not miss. */
GString *sheaf_draft_job(const sheaf_sample *sample, const char *path,
                         void (*warn)(const char *message), GError **error);
