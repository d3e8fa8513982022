#include <stdatomic.h>
#include <string.h>

#include "ps/table_state.h"

enum { ALWAYS_ALLOWED_BYTES = 8 << 20, AHEAD = 16 /* keys whose slots load meanwhile */ };
#define ALLOWED_SHARE 0.15 /* of the table's memory */
/* The last third of that is a reserve, for when the disk pauses. Training goes into it slowly, so
 * that no one step takes the whole pause. */
#define SECONDS_A_STEP_IN_RESERVE 0.02

/* In place of a slot's value, for a key that the snapshot does not have. */
#define ABSENT SHEAF_SLOT_WAITS

/* What was one part of the index when the snapshot was taken. */
typedef struct {
    uint32_t first_partition, end_partition;
    sheaf_key_map kept; /* the slots of the keys that have changed; a row's number is in `copies` */
} range;

struct sheaf_snapshot {
    sheaf_table *table;
    sheaf_clock *clock;
    uint32_t now;
    int64_t idle_limit; /* it has only the keys that had been idle for fewer steps */
    size_t rows_held, allowed_bytes;
    uint16_t range_of[SHEAF_PARTITIONS];
    size_t n_ranges;
    bool updating;          /* the training thread has the lock */
    atomic_bool is_awaited; /* it waits for the lock, so the reader must not take that again */
    atomic_size_t kept_bytes;
    sheaf_event passed; /* a range */

    GMutex lock; /* guards the table against change, and the rest */
    range *ranges;
    size_t next; /* the range that the reader is at */
    sheaf_row_stack copies;
    uint32_t spare; /* a row of `copies` that is unused and starts with the next such, or 0 */
};

static size_t row_bytes(const sheaf_snapshot *s) {
    return s->table->row_bytes;
}

sheaf_snapshot *sheaf_snapshot_new(sheaf_table *table, int64_t steps, sheaf_clock *clock) {
    g_assert(!table->snapshot && (!steps || table->index.parts->map.stamped));
    sheaf_snapshot *s = table->snapshot = g_new(sheaf_snapshot, 1);
    *s = (sheaf_snapshot){
        .table = table,
        .clock = clock,
        .now = table->now,
        .idle_limit = MIN(steps ?: INT64_MAX, (int64_t)table->spec.evict_after ?: INT64_MAX),
        .rows_held = table->rows.count,
        .ranges = g_new(range, table->index.count),
        .copies = sheaf_row_stack_of(MAX(table->row_bytes, sizeof s->spare), NULL)};
    size_t bytes = sheaf_row_stack_hot_rows(&table->rows) * row_bytes(s);
    for (uint32_t p = 0; p < SHEAF_PARTITIONS; s->n_ranges++) {
        const sheaf_index_part *part = sheaf_index_part_at(&table->index, p);
        s->ranges[s->n_ranges] = (range){.first_partition = p,
                                         .end_partition = part->end_partition,
                                         .kept.stamped = part->map.stamped};
        bytes += sheaf_key_map_bytes(&part->map);
        while (p < part->end_partition) s->range_of[p++] = (uint16_t)s->n_ranges;
    }
    s->allowed_bytes = MAX((size_t)(ALLOWED_SHARE * (double)bytes), ALWAYS_ALLOWED_BYTES);
    g_mutex_init(&s->lock);
    sheaf_event_init(&s->passed, false);
    table->last_snapshot = table->now;
    table->changed = 0;
    return s;
}

void sheaf_snapshot_free(sheaf_snapshot *snapshot) {
    if (!snapshot) return;
    sheaf_snapshot_end_update(snapshot);
    snapshot->table->snapshot = NULL;
    for (size_t i = 0; i < snapshot->n_ranges; i++) sheaf_key_map_clear(&snapshot->ranges[i].kept);
    sheaf_row_stack_clear(&snapshot->copies);
    sheaf_event_clear(&snapshot->passed);
    g_mutex_clear(&snapshot->lock);
    g_free(snapshot->ranges);
    g_free(snapshot);
}

static void wait_for_room(sheaf_snapshot *s) {
    double until = sheaf_clock_now(s->clock) + SECONDS_A_STEP_IN_RESERVE;
    while (s->kept_bytes > s->allowed_bytes / 3 * 2) {
        bool is_full = s->kept_bytes > s->allowed_bytes;
        double left = until - sheaf_clock_now(s->clock);
        if (!is_full && left <= 0) return;
        s->clock->wait(s->clock, &s->passed, is_full ? SHEAF_FOREVER : left);
    }
}

/* The lock is held for all of a step's update, so that a step waits for the reader once at most. */
void sheaf_snapshot_begin_update(sheaf_snapshot *snapshot) {
    if (snapshot->updating) return;
    wait_for_room(snapshot);
    snapshot->is_awaited = true;
    g_mutex_lock(&snapshot->lock);
    snapshot->is_awaited = false;
    snapshot->updating = true;
}

void sheaf_snapshot_end_update(sheaf_snapshot *snapshot) {
    if (snapshot->updating) g_mutex_unlock(&snapshot->lock);
    snapshot->updating = false;
}

static void lock_to_read(sheaf_snapshot *s) {
    while (s->is_awaited) g_thread_yield();
    g_mutex_lock(&s->lock);
}

/* Whether the snapshot has the key of a slot that has not changed since. The stamp is looked at
 * first, so that the search for a few changed keys reads little else. */
static inline bool includes(const sheaf_snapshot *s, const sheaf_key_map *map,
                            const sheaf_key_slot *slot) {
    return sheaf_slot_idle(map, slot, s->now) < s->idle_limit && slot->value;
}

/* NULL if the key has no slot there. */
static inline const sheaf_key_slot *find(const sheaf_key_map *map, uint64_t key, uint64_t hash) {
    const sheaf_key_slot *slot = map->used ? sheaf_key_map_probe(map, key, hash) : NULL;
    return slot && slot->value ? slot : NULL;
}

static inline void prefetch_slots(const sheaf_snapshot *s, uint64_t key) {
    uint64_t hash = sheaf_mix(key);
    const sheaf_key_map *kept = &s->ranges[s->range_of[sheaf_partition_of(hash)]].kept;
    if (kept->slots) sheaf_key_map_prefetch(kept, hash);
    sheaf_table_prefetch(s->table, key);
}

/* Gives the copy's number, or 0. */
static uint32_t copy_row(sheaf_snapshot *s, uint32_t row, GError **error) {
    uint32_t copy = s->spare;
    if (copy)
        memcpy(&s->spare, sheaf_row_stack_at(&s->copies, copy), sizeof s->spare);
    else if (sheaf_row_stack_push(&s->copies, s->table->spec.name, error))
        copy = s->copies.count;
    if (copy)
        memcpy(sheaf_row_stack_at(&s->copies, copy), sheaf_row_stack_at(&s->table->rows, row),
               row_bytes(s));
    return copy;
}

/* Adds to `*bytes` what it takes. */
static bool preserve(sheaf_snapshot *s, uint64_t key, size_t *bytes, GError **error) {
    enum { FIRST_SLOTS = 256 };
    uint64_t hash = sheaf_mix(key);
    size_t number = s->range_of[sheaf_partition_of(hash)];
    sheaf_key_map *kept = &s->ranges[number].kept;
    if (number < s->next || find(kept, key, hash)) return true;
    if (sheaf_key_map_is_full(kept)) {
        size_t before = sheaf_key_map_bytes(kept);
        if (!sheaf_key_map_resize(kept, MAX(2 * kept->capacity, FIRST_SLOTS), s->table->spec.name,
                                  error))
            return false;
        *bytes += sheaf_key_map_bytes(kept) - before;
    }
    const sheaf_key_map *map = sheaf_index_map(&s->table->index, hash);
    const sheaf_key_slot *live = find(map, key, hash);
    uint32_t value = live && includes(s, map, live) ? live->value : ABSENT;
    if (sheaf_slot_has_row(value)) {
        value = copy_row(s, value, error);
        if (!value) return false;
        *bytes += row_bytes(s);
    }
    sheaf_key_slot *slot = sheaf_key_map_probe(kept, key, hash);
    *slot = (sheaf_key_slot){.key = key, .value = value};
    if (live && map->stamped) *sheaf_key_map_stamp(kept, slot) = *sheaf_key_map_stamp(map, live);
    kept->used++;
    return true;
}

bool sheaf_snapshot_preserve(sheaf_snapshot *snapshot, const uint64_t *keys, size_t count,
                             GError **error) {
    size_t bytes = 0;
    bool done = true;
    for (size_t i = 0; i < count + AHEAD && done && snapshot->next < snapshot->n_ranges; i++) {
        if (i < count) prefetch_slots(snapshot, keys[i]);
        if (i >= AHEAD) done = preserve(snapshot, keys[i - AHEAD], &bytes, error);
    }
    snapshot->kept_bytes += bytes;
    return done;
}

static inline void note(const sheaf_key_slot *slot, sheaf_table_counts *counts, uint64_t *keys) {
    if (keys) keys[counts->rows + counts->waiting] = slot->key;
    counts->rows += sheaf_slot_has_row(slot->value);
    counts->waiting += !sheaf_slot_has_row(slot->value);
}

/* Counts the keys of a range, and lists them unless `keys` is NULL. */
static sheaf_table_counts survey(sheaf_snapshot *s, const range *r, GArray *keys) {
    sheaf_table_counts counts = {0};
    const sheaf_index *index = &s->table->index;
    lock_to_read(s);
    guint most = r->kept.used;
    for (uint32_t p = r->first_partition; p < r->end_partition;
         p = sheaf_index_part_at(index, p)->end_partition)
        most += sheaf_index_part_at(index, p)->map.used;
    uint64_t *list = keys ? (void *)g_array_set_size(keys, most)->data : NULL;
    for (uint32_t p = r->first_partition; p < r->end_partition;
         p = sheaf_index_part_at(index, p)->end_partition) {
        const sheaf_key_map map = sheaf_index_part_at(index, p)->map;
        for (uint32_t i = 0; i < map.capacity; i++) {
            const sheaf_key_slot *slot = &map.slots[i];
            if (includes(s, &map, slot) && !find(&r->kept, slot->key, sheaf_mix(slot->key)))
                note(slot, &counts, list);
        }
    }
    for (uint32_t i = 0; i < r->kept.capacity; i++)
        if (r->kept.slots[i].value && r->kept.slots[i].value != ABSENT)
            note(&r->kept.slots[i], &counts, list);
    g_mutex_unlock(&s->lock);
    if (keys) g_array_set_size(keys, (guint)(counts.rows + counts.waiting));
    return counts;
}

sheaf_table_counts sheaf_snapshot_count(sheaf_snapshot *snapshot) {
    if (snapshot->idle_limit == INT64_MAX && snapshot->table->spec.admit_after <= 1)
        return (sheaf_table_counts){.rows = snapshot->rows_held};
    sheaf_table_counts all = {0};
    for (size_t i = 0; i < snapshot->n_ranges; i++) {
        sheaf_table_counts counts = survey(snapshot, &snapshot->ranges[i], NULL);
        all.rows += counts.rows;
        all.waiting += counts.waiting;
    }
    return all;
}

uint32_t sheaf_snapshot_position(const sheaf_snapshot *snapshot) {
    return snapshot->next < snapshot->n_ranges ? snapshot->ranges[snapshot->next].first_partition
                                               : SHEAF_PARTITIONS;
}

void sheaf_snapshot_list(sheaf_snapshot *snapshot, GArray *keys) {
    survey(snapshot, &snapshot->ranges[snapshot->next], keys);
}

/* Its row is still where it lies. */
static sheaf_table_entry entry_of(const sheaf_snapshot *s, uint64_t key) {
    uint64_t hash = sheaf_mix(key);
    const sheaf_key_map *map = &s->ranges[s->next].kept;
    const sheaf_row_stack *rows = &s->copies;
    const sheaf_key_slot *slot = find(map, key, hash);
    if (!slot) {
        map = sheaf_index_map(&s->table->index, hash);
        rows = &s->table->rows;
        slot = sheaf_key_map_probe(map, key, hash);
    }
    bool has_row = sheaf_slot_has_row(slot->value);
    int64_t idle = s->table->spec.evict_after ? sheaf_slot_idle(map, slot, s->now) : 0;
    return (sheaf_table_entry){.key = key,
                               .row = has_row ? sheaf_row_stack_at(rows, slot->value) : NULL,
                               .is_bf16 = s->table->spec.is_bf16,
                               .sightings = has_row ? 0 : slot->value - SHEAF_SLOT_WAITS,
                               .idle = (uint32_t)MAX(idle, 0)};
}

void sheaf_snapshot_read(sheaf_snapshot *snapshot, const uint64_t *keys, size_t count,
                         sheaf_table_entry *entries, char *rows) {
    size_t bytes = row_bytes(snapshot);
    lock_to_read(snapshot);
    if (snapshot->table->tiers) sheaf_tiers_fetch(snapshot->table, keys, count);
    for (size_t i = 0; i < count + AHEAD; i++) {
        if (i < count) prefetch_slots(snapshot, keys[i]);
        if (i >= AHEAD) entries[i - AHEAD] = entry_of(snapshot, keys[i - AHEAD]);
    }
    for (size_t i = 0; i < count; i++) {
        const void *later = i + AHEAD < count ? entries[i + AHEAD].row : NULL;
        if (later) sheaf_row_prefetch(later, bytes);
        if (!entries[i].row) continue;
        entries[i].row = memcpy(rows, entries[i].row, bytes);
        rows += bytes;
    }
    g_mutex_unlock(&snapshot->lock);
}

void sheaf_snapshot_pass(sheaf_snapshot *snapshot) {
    lock_to_read(snapshot);
    sheaf_key_map *kept = &snapshot->ranges[snapshot->next++].kept;
    size_t bytes = sheaf_key_map_bytes(kept);
    for (uint32_t i = 0; i < kept->capacity; i++) {
        uint32_t copy = kept->slots[i].value;
        if (!sheaf_slot_has_row(copy)) continue;
        memcpy(sheaf_row_stack_at(&snapshot->copies, copy), &snapshot->spare, sizeof copy);
        snapshot->spare = copy;
        bytes += row_bytes(snapshot);
    }
    sheaf_key_map_clear(kept);
    snapshot->kept_bytes -= bytes;
    g_mutex_unlock(&snapshot->lock);
    snapshot->clock->set(snapshot->clock, &snapshot->passed);
}
