/* File operations whose errors read "path: cause". */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "graph/base/error.h"

/* Maps a regular file for reading. A failure is the user's: SHEAF_ERROR_INPUT. */
GMappedFile *sheaf_file_map(const char *path, GError **error);
/* Opens one likewise. */
FILE *sheaf_file_open(const char *path, GError **error);

/* For a file that is written in pieces. Closing reports any write that has failed. */
FILE *sheaf_file_create(const char *path, GError **error);
bool sheaf_file_close(FILE *file, const char *path, GError **error);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

/* Makes the folder and its parents, if need be. */
bool sheaf_folder_make(const char *path, GError **error);

/* Writes a whole file, under another name until it is complete. */
bool sheaf_file_save(const char *path, const void *data, size_t bytes, GError **error);

/* Replaces the file in one step, so that a reader never sees half; if `durable`, also syncs it. */
bool sheaf_json_save(const char *path, const json_t *json, bool durable, GError **error);
