/* The paths and globs in a job. A name that exists is never taken for a glob or a URL. */
#pragma once

#include "base/error.h"

/* Makes each pattern absolute, from the folder of `job_file`. A file: URL becomes its path, and any
 * other URL stays, as does "-". `patterns` may be NULL. */
void sheaf_paths_anchor(GStrv patterns, const char *job_file);

/* The same for one path that is no glob. `*path` may be NULL. */
void sheaf_path_anchor(char **path, const char *job_file);

/* An absolute path as a job file can hold it: unchanged, or as a file: URL if it is not UTF-8. */
char *sheaf_path_as_text(const char *path);

/* Refuses a URL, such as one of s3: or https:. `path` may be NULL. */
bool sheaf_path_check_local(const char *path, GError **error);

/* The files and pipes that the patterns match, each one's in name order, with a folder's files in
 * its place. Refuses a pattern that gives none. */
GStrv sheaf_paths_expand(char *const *patterns, GError **error);
