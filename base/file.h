/* The user's own files, with errors that read "path: cause". */
#pragma once

#include <stdio.h>

#include "base/error.h"

/* Maps a regular file for reading. A failure is the user's: SHEAF_ERROR_INPUT. */
GMappedFile *sheaf_file_map(const char *path, GError **error);
/* Opens a regular file for reading. A failure is SHEAF_ERROR_INPUT here too. */
FILE *sheaf_file_open(const char *path, GError **error);

/* Closes a file that was written, and reports any write that has failed. */
bool sheaf_file_close(FILE *file, const char *path, GError **error);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

/* A path under which this process can open the file afresh, for as long as it stays open. */
char *sheaf_file_alias(FILE *file);

/* An empty file under TMPDIR. It has no name, so nothing is ever left behind. */
FILE *sheaf_scratch_new(GError **error);
/* Appends to it, for any reader of its alias to see. */
bool sheaf_scratch_write(FILE *scratch, const void *data, size_t bytes, GError **error);
