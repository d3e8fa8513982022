/* Reading a checkpoint: the shards that a manifest lists, which are those of a base and of any
 * deltas. docs/checkpoints.md gives the format, and ps/commit.h says how one comes about. */
#pragma once

#include "base/key_map.h"
#include "ps/manifest.h"
#include "ps/variables.h"

/* Its shards are mapped, so it can still be read after the job has pruned it. Nothing changes it,
 * so threads may share it. */
typedef struct {
    int64_t step;
    json_t *details;
    GPtrArray *shards; /* of sheaf_shard, the oldest first */
    char *path;
} sheaf_checkpoint;

/* Checks every file against its checksum. The error is SHEAF_ERROR_INPUT if the checkpoint is
 * missing or damaged, and another if the storage fails. */
sheaf_checkpoint *sheaf_checkpoint_open(const sheaf_checkpoints *all, int64_t step, GError **error);
/* Leaves the checks to sheaf_checkpoint_restore, which makes them on just what it reads. */
sheaf_checkpoint *sheaf_checkpoint_open_to_restore(const sheaf_checkpoints *all, int64_t step,
                                                   GError **error);
/* Opens the latest checkpoint that is sound, and adds a warning to `warnings` for each later one.
 */
sheaf_checkpoint *sheaf_checkpoint_find(const sheaf_checkpoints *all, GPtrArray *warnings,
                                        GError **error);
sheaf_checkpoint *sheaf_checkpoint_ref(const sheaf_checkpoint *checkpoint);
/* Drops a reference. */
void sheaf_checkpoint_free(sheaf_checkpoint *checkpoint);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_checkpoint, sheaf_checkpoint_free)

/* Copies what `variables` hold of it, whichever layout wrote it: weights, and optimizer state if
 * they have room for it. It reads only their own partitions, and not those that they have kept from
 * an earlier layout. If they are the `whole` model, it may have no other variable. */
bool sheaf_checkpoint_restore(const sheaf_checkpoint *checkpoint, sheaf_variables *variables,
                              bool whole, GError **error);

/* The two parts of that, for one variable. The first restores the keys of the saved table `name`
 * that `into` has a place for, but for any in `except`, which may be NULL. The second copies the
 * elements of the saved variable `name` that `spec` has, with as many slots of state, to `row`, and
 * adds their number to `*copied`. */
bool sheaf_checkpoint_restore_table(const sheaf_checkpoint *checkpoint, const char *name,
                                    const sheaf_held *into, const sheaf_key_map *except,
                                    GError **error);
bool sheaf_checkpoint_read_dense(const sheaf_checkpoint *checkpoint, const char *name,
                                 const sheaf_variable_spec *spec, float *row, size_t *copied,
                                 GError **error);

/* Makes `variables`, which are the whole model, those of the checkpoint, for scoring. It copies
 * only the dense weights: the tables read the mapped files from then on, in place of any that they
 * read before, and need no memory. Executors on many threads may then share `variables`. */
bool sheaf_checkpoint_map(const sheaf_checkpoint *checkpoint, sheaf_variables *variables,
                          GError **error);
