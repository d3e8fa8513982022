/* What a path to data stands for: the files of a folder, the columns that folders' names give, and
 * a pipe as a file that can be read more than once. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "data/cells/cell.h"

#define SHEAF_STANDARD_INPUT "-"

/* Adds to `files` the path itself, or for a folder its files at any depth, in the order of their
 * paths, without names that start with _ or a dot. A folder that links lead to twice counts once.
 */
bool sheaf_files_list(const char *path, GStrvBuilder *files, GError **error);

/* The same for a folder that is being written to, without sorting. It also adds each folder that it
 * reads to `folders`, and for what cannot be read, a message to `problems`. */
void sheaf_files_survey(const char *path, GPtrArray *files, GPtrArray *folders,
                        GPtrArray *problems);

/* Whether the path is SHEAF_STANDARD_INPUT, or names a pipe or a socket. */
bool sheaf_files_is_pipe(const char *path);

/* Opens a data file at its start. A pipe is first copied, to its end, into a scratch file, which
 * every later call opens in its place. An error reads "path: cause". */
FILE *sheaf_files_open(const char *path, GError **error);

/* Makes that copy now, if the path is a pipe. */
bool sheaf_files_await(const char *path, GError **error);

/* Frees the pipes' copies, after which those pipes have nothing more to give. */
void sheaf_files_forget_pipes(void);

/* The folders named key=value in a file's path, each of which gives its rows a column. */
typedef struct {
    GStrv keys, values; /* a key once, with its innermost value; a null value is empty */
} sheaf_partitions;

sheaf_partitions sheaf_partitions_of(const char *path);
void sheaf_partitions_clear(sheaf_partitions *partitions);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sheaf_partitions, sheaf_partitions_clear)
