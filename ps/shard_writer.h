/* Writes a process's variables as a shard, as they were when the writer was made, while training
 * goes on. */
#pragma once

#include "ps/manifest.h"
#include "ps/variables.h"

typedef struct sheaf_shard_writer sheaf_shard_writer;

/* The training thread calls these three, between steps. The shard has the keys that the last
 * `steps` steps have updated, or with 0 all keys. */
sheaf_shard_writer *sheaf_shard_writer_new(const sheaf_variables *variables, int64_t steps,
                                           sheaf_clock *clock);
/* Returns once training may go on. That is at once, unless the dense weights are too large to copy,
 * and must be written first. */
void sheaf_shard_writer_await_dense(sheaf_shard_writer *writer);
void sheaf_shard_writer_free(sheaf_shard_writer *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_shard_writer, sheaf_shard_writer_free)

/* Any thread calls this, once. It syncs both files, and refuses a value that is not finite. */
bool sheaf_shard_writer_write(sheaf_shard_writer *writer, sheaf_storage *storage,
                              const sheaf_shard_paths *paths, sheaf_shard_digest *digest,
                              GError **error);

/* About the size of a shard with just the keys that have changed since the last was begun. */
uint64_t sheaf_shard_delta_bytes(const sheaf_variables *variables);
