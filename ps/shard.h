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

bool sheaf_shard_verify(const char *path, sheaf_shard_digest digest, GError **error);

/* A process's share of the tables' keys: it is server `shard` of `shards`. */
typedef struct {
    int shard, shards;
} sheaf_portion;

/* Copies what `variables` hold of the file: weights, and optimizer state if they have room for it.
 * Adds the number of dense weights read to `*dense_read`. */
bool sheaf_shard_read(sheaf_variables *variables, const char *path, sheaf_portion portion,
                      size_t *dense_read, GError **error);
