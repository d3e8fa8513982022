/* The simulated storage that all hosts share. It is as unkind as POSIX and NFS allow:
 *
 * - A power cut keeps any subset of a folder's changes since that folder was last synced, and any
 *   start of a file's bytes since that file was, or zeros in their place.
 * - A host remembers for a while which file a name led to, or that it led to none.
 * - Any operation may fail, never return, or take very long. */
#pragma once

#include "tests/simulation/world.h"

typedef struct sim_storage {
    double caching_seconds;
    int64_t highest_pruned; /* step, whose manifest was removed */
    struct inode *root;
    GPtrArray *inodes;
} sim_storage;

extern const sheaf_storage_operations storage_operations;

sim_storage *storage_new(void);
void storage_free(sim_storage *storage);

/* Loses some of what was not synced. The hosts' caches are empty afterwards. */
void storage_cut_power(world *w);
