/* What a table is made of, for the files of ps/ that work on its insides.
 *
 * The index gives a key's row number. A key that awaits admission has just its slot there. In a
 * table that evicts or tracks changes, a slot is stamped with its key's last update. In one
 * that evicts or spills, rows move, and each has its key at its end for that. */
#pragma once

#include <stdatomic.h>
#include <string.h>

#include "base/buffer.h"
#include "ps/index.h"
#include "ps/initial.h"
#include "ps/precision.h"
#include "ps/rows.h"
#include "ps/snapshot.h"
#include "ps/tiers.h"

/* A slot's value is a row's number, or this plus the key's sightings. */
#define SHEAF_SLOT_WAITS (UINT32_MAX - SHEAF_MOST_SIGHTINGS)

struct sheaf_table {
    sheaf_variable_spec spec;
    size_t row_floats, row_bytes; /* without a key */
    sheaf_row_stack rows;
    sheaf_tiers *tiers; /* NULL unless it spills */
    /* Rows in bf16 are updated as floats, which are stored when the update goes on or ends. */
    GArray *open_rows;
    sheaf_buffer open_floats;
    sheaf_buffer values;      /* of the keys that are being located */
    int64_t step;             /* the last that it has had */
    uint32_t now;             /* updates so far; it may wrap */
    uint32_t last_snapshot;   /* `now` when that was taken */
    atomic_size_t changed;    /* keys, since then; counted only if slots are stamped */
    uint64_t swept;           /* partitions, times `evict_after` */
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

/* 0 for a key that has been evicted. */
static inline uint32_t sheaf_table_value(const sheaf_table *table, const sheaf_key_map *part,
                                         const sheaf_key_slot *slot) {
    bool gone = table->spec.evict_after &&
                sheaf_slot_idle(part, slot, table->now) >= table->spec.evict_after;
    return gone ? 0 : slot->value;
}

/* What a slot that is in use says of its key. */
sheaf_table_entry sheaf_table_entry_of(const sheaf_table *table, const sheaf_key_map *part,
                                       const sheaf_key_slot *slot);

/* The key's slot or the empty one where it would go; NULL if its part has no slots yet. */
static inline sheaf_key_slot *sheaf_table_slot(const sheaf_table *table, uint64_t key) {
    uint64_t hash = sheaf_mix(key);
    const sheaf_key_map *part = sheaf_index_map(&table->index, hash);
    return part->slots ? sheaf_key_map_probe(part, key, hash) : NULL;
}

static inline bool sheaf_table_moves_rows(const sheaf_table *table) {
    return table->spec.evict_after || table->tiers;
}

static inline uint64_t sheaf_table_key_in(const sheaf_table *table, const void *row) {
    uint64_t key = 0;
    memcpy(&key, (const char *)row + table->row_bytes, sizeof key);
    return key;
}

/* The training thread changes a table only between these two, while it has a snapshot. The first
 * may be repeated, and waits if the snapshot has kept as much as it may. */
void sheaf_snapshot_begin_update(sheaf_snapshot *snapshot);
void sheaf_snapshot_end_update(sheaf_snapshot *snapshot);
/* Keeps what the snapshot still needs of keys that are about to change. */
bool sheaf_snapshot_preserve(sheaf_snapshot *snapshot, const uint64_t *keys, size_t count,
                             GError **error);
