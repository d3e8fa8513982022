/* A table as it was between two steps, which another thread reads while training goes on.
 *
 * The reader goes through it a range of partitions at a time. Before training changes a key that
 * the reader has yet to pass, the snapshot keeps a copy of it. Copies may take a share of the
 * table's own memory; beyond that, training waits for the reader. */
#pragma once

#include "base/clock.h"
#include "ps/table.h"

typedef struct sheaf_snapshot sheaf_snapshot;

/* The training thread calls these two, and a table has one snapshot at a time. It has the keys that
 * the last `steps` steps have updated, which needs a table that tracks changes, or with 0 all keys.
 */
sheaf_snapshot *sheaf_snapshot_new(sheaf_table *table, int64_t steps, sheaf_clock *clock);
/* The reader must be done with it. */
void sheaf_snapshot_free(sheaf_snapshot *snapshot);

/* The rest are the reader's. It counts before it passes any range. */
sheaf_table_counts sheaf_snapshot_count(sheaf_snapshot *snapshot);

/* The first partition of the range that it is at, or SHEAF_PARTITIONS at the end. */
uint32_t sheaf_snapshot_position(const sheaf_snapshot *snapshot);
/* Sets `keys`, of uint64_t, to those of that range, in no order. */
void sheaf_snapshot_list(sheaf_snapshot *snapshot, GArray *keys);
/* Gives the entries of some of those keys. Their rows are copied to `rows`, end to end. */
void sheaf_snapshot_read(sheaf_snapshot *snapshot, const uint64_t *keys, size_t count,
                         sheaf_table_entry *entries, char *rows);
/* Goes on to the next range. */
void sheaf_snapshot_pass(sheaf_snapshot *snapshot);
