/* What a table is made of, for ps/table.c and ps/snapshot.c alone.
 *
 * The index gives a key's row number. A key that awaits admission has just its slot there. In a
 * table that evicts or tracks changes, a slot is stamped with its key's last update. */
#pragma once

#include "ps/index.h"
#include "ps/initial.h"
#include "ps/rows.h"
#include "ps/snapshot.h"

/* A slot's value is a row's number, or this plus the key's sightings. */
#define SHEAF_SLOT_WAITS (UINT32_MAX - SHEAF_MOST_SIGHTINGS)

struct sheaf_table {
    sheaf_variable_spec spec;
    size_t row_floats;
    sheaf_row_stack rows;
    uint32_t now;             /* updates so far; it may wrap */
    uint32_t last_snapshot;   /* `now` when that was taken */
    size_t changed;           /* keys, since then; counted only if slots are stamped */
    uint64_t swept;           /* partitions, times `evict_after` */
    float *sink;              /* takes the updates of keys that wait */
    sheaf_snapshot *snapshot; /* that is being written, or NULL */
    sheaf_saved_table *saved; /* that is read in place of its own rows, or NULL */
    sheaf_index index;
    sheaf_row_source source;
};

static inline bool sheaf_slot_has_row(uint32_t value) {
    return value && value < SHEAF_SLOT_WAITS;
}

/* The updates between the slot's last and `now`. It is -1 until the table has advanced past that.
 */
static inline int64_t sheaf_slot_idle(const sheaf_key_map *map, const sheaf_key_slot *slot,
                                      uint32_t now) {
    return map->stamped ? (int64_t)(now - *sheaf_key_map_stamp(map, slot)) - 1 : 0;
}

/* The training thread changes a table only between these two, while it has a snapshot. The first
 * may be repeated, and waits if the snapshot has kept as much as it may. */
void sheaf_snapshot_begin_update(sheaf_snapshot *snapshot);
void sheaf_snapshot_end_update(sheaf_snapshot *snapshot);
/* Keeps what the snapshot still needs of keys that are about to change. */
bool sheaf_snapshot_preserve(sheaf_snapshot *snapshot, const uint64_t *keys, size_t count,
                             GError **error);
