/* File operations whose errors read "path: cause". */
#pragma once

#include <jansson.h>

#include "graph/base/error.h"

/* Maps a regular file for reading. A failure is the user's: SHEAF_ERROR_INPUT. */
GMappedFile *sheaf_file_map(const char *path, GError **error);

/* Makes the folder and its parents, if need be. */
bool sheaf_folder_make(const char *path, GError **error);

/* Writes a whole file, under another name until it is complete. */
bool sheaf_file_save(const char *path, const void *data, size_t bytes, GError **error);

/* Replaces the file in one step, so that a reader never sees half; if `durable`, also syncs it. */
bool sheaf_json_save(const char *path, const json_t *json, bool durable, GError **error);
