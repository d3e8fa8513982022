/* One process's variables as a safetensors file. docs/runs.md gives the format. */
#pragma once

#include "ps/variables.h"

typedef struct {
    uint64_t bytes, checksum; /* XXH3 of the whole file */
} sheaf_shard_digest;

/* Streams weights and optimizer state to `path` and syncs it. Refuses a weight that is not finite.
 */
bool sheaf_shard_write(const sheaf_variables *variables, const char *path,
                       sheaf_shard_digest *digest, GError **error);

/* Checks the file against `digest` and copies its weights into `variables`, which must hold each
 * of them whole. Adds the number of dense weights read to `*dense_read`. */
bool sheaf_shard_read(sheaf_variables *variables, const char *path, sheaf_shard_digest digest,
                      size_t *dense_read, GError **error);
