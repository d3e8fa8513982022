/* One process's variables as a safetensors file. docs/runs.md gives the format. */
#pragma once

#include "base/storage.h"
#include "ps/variables.h"

typedef struct {
    uint64_t bytes, checksum; /* XXH3 of the whole file */
} sheaf_shard_digest;

enum { SHEAF_WAITING_COLUMNS = 3 }; /* a key that awaits admission, its sightings, its idle steps */

/* Streams weights and optimizer state to `path` and syncs it. Refuses a value that is not finite.
 */
bool sheaf_shard_write(const sheaf_variables *variables, sheaf_storage *storage, const char *path,
                       sheaf_shard_digest *digest, GError **error);

bool sheaf_shard_verify(GBytes *file, sheaf_shard_digest digest, GError **error);

/* Copies what `variables` hold of the file: weights, and optimizer state if they have room for it.
 * Adds the number of dense weights read to `*dense_read`. If they are the `whole` model, the file
 * may have no other variable. */
bool sheaf_shard_read(sheaf_variables *variables, GBytes *file, bool whole, size_t *dense_read,
                      GError **error);
