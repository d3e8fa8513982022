/* Saves a holder's shards, each on a thread of its own while training goes on, and reports them. */
#pragma once

#include "launch/run/platform.h"
#include "ps/shard_writer.h"
#include "worker/trainer.h"

/* The caller sets the first five, which must outlive it, and zeroes the rest. */
typedef struct {
    sheaf_platform *platform;
    sheaf_reporter *reporter;
    const sheaf_checkpoints *checkpoints;
    const sheaf_variables *variables;
    int shard;

    sheaf_thread *thread; /* NULL unless a save is under way */
    sheaf_shard_writer *writer;
    int64_t step;
    uint64_t draft;
    atomic_bool done;
    GError *failure;
} sheaf_saver;

/* Begins to save the variables, which are of `step`, once any earlier save has ended. */
bool sheaf_saver_begin(sheaf_saver *saver, int64_t step, GError **error);
/* Fails if a save has failed. It never waits. */
bool sheaf_saver_check(sheaf_saver *saver, GError **error);
/* Waits for any save to end. It must be called before the saver goes. */
bool sheaf_saver_finish(sheaf_saver *saver, GError **error);
