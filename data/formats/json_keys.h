/* Finds the keys that a file of JSON lines has, since any row may be the first to have one. */
#pragma once

#include "data/formats/format.h"

typedef struct {
    sheaf_description description; /* a nested object's key is "object.key" */
    GPtrArray *pointers;           /* each column's JSON Pointer */
    bool has_rows;                 /* some line is a JSON object */
} sheaf_json_keys;

/* Reads on until it has met each of `wanted` as it is spelled, or else to the end of the file.
 * Where `wanted` is NULL, it reads the top 32 MB. Lines that are not JSON objects are passed over.
 */
sheaf_json_keys *sheaf_json_keys_read(const char *path, const char *encoding, char *const *wanted,
                                      GError **error);
void sheaf_json_keys_free(sheaf_json_keys *keys);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_json_keys, sheaf_json_keys_free)
