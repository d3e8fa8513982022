/* A file's bytes in order, decompressed if it is gzip or zstd. */
#pragma once

#include <stdio.h>

#include "base/error.h"

typedef struct sheaf_unpacker sheaf_unpacker;

sheaf_unpacker *sheaf_unpacker_new(const char *path, GError **error);
void sheaf_unpacker_free(sheaf_unpacker *unpacker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_unpacker, sheaf_unpacker_free)

/* Adds to `*filled` what it puts at `out + *filled`, which stays below `room` only at the end of
 * the file or on an error. An error gives the cause alone. */
bool sheaf_unpacker_read(sheaf_unpacker *unpacker, char *out, size_t room, size_t *filled,
                         GError **error);

/* Whether reading on for a while shows the archive to be damaged. A checksum comes last, so until
 * then damage looks like bad rows. */
bool sheaf_unpacker_check(sheaf_unpacker *unpacker, GError **error);

/* The share of the file that has been read. */
double sheaf_unpacker_progress(const sheaf_unpacker *unpacker);

/* For a reader that seeks: the file itself, or a scratch file that it has been decompressed into.
 */
FILE *sheaf_unpacked_file(const char *path, GError **error);
