/* The paths and globs in a job. A name that exists is never taken for a glob. */
#pragma once

#include "graph/base/error.h"

/* Makes each pattern absolute, from the folder of `job_file`. `patterns` may be NULL. */
void sheaf_paths_anchor(GStrv patterns, const char *job_file);

/* The files that the patterns match, each one's in name order. Refuses one that matches none. */
GStrv sheaf_paths_expand(char *const *patterns, GError **error);

/* The same for one path that is no glob. `*path` may be NULL. */
void sheaf_path_anchor(char **path, const char *job_file);
