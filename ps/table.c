/* Under eviction a key is gone the moment that its last update is too old. A sweep frees its memory
 * a little later, so when that happens changes no result. The last row then takes the place of its
 * row. */
#include "ps/table_state.h"

enum {
    GROUP = 128,       /* keys whose rows load while the rest are found */
    AHEAD = 32,        /* keys whose slots load meanwhile */
    RUN = 16,          /* slots that a visit reads together */
    SHARED_KEYS = 256, /* fewer are not worth another thread */
    SWEEPS = 4,        /* of the whole index, in `evict_after` steps */
};

typedef struct {
    uint64_t key;
    uint16_t *stored;
    const float *floats;
} open_row;

sheaf_table *sheaf_table_new(const sheaf_variable_spec *spec, sheaf_spill *spill) {
    sheaf_table *table = g_new0(sheaf_table, 1);
    table->spec = *spec;
    table->row_floats = sheaf_row_floats(spec);
    table->row_bytes = sheaf_stored_bytes(table->row_floats, spec->is_bf16);
    if (spill) table->tiers = sheaf_tiers_new();
    size_t key_bytes = sheaf_table_moves_rows(table) ? sizeof(uint64_t) : 0;
    table->rows = sheaf_row_stack_of(table->row_bytes + key_bytes, spill);
    table->open_rows = g_array_new(false, false, sizeof(open_row));
    sheaf_key_map first = {.stamped = spec->evict_after || spec->tracks_changes,
                           .crowded = spill != NULL};
    sheaf_index_init(&table->index, first, spec->name);
    sheaf_row_source_init(&table->source, spec);
    return table;
}

void sheaf_table_free(sheaf_table *table) {
    if (!table) return;
    sheaf_tiers_free(table);
    sheaf_row_stack_clear(&table->rows);
    g_array_unref(table->open_rows);
    sheaf_buffer_clear(&table->open_floats);
    sheaf_buffer_clear(&table->values);
    sheaf_index_clear(&table->index);
    sheaf_saved_table_free(table->saved);
    g_free(table);
}

void sheaf_table_map(sheaf_table *table, sheaf_saved_table *saved) {
    sheaf_saved_table_free(table->saved);
    table->saved = saved;
}

size_t sheaf_table_row_floats(const sheaf_table *table) {
    return table->row_floats;
}

void sheaf_table_set_step(sheaf_table *table, int64_t step) {
    table->step = step;
}

/* Whether a key without a row gets one at its next sighting. */
static inline bool admits(const sheaf_table *table, uint32_t value) {
    return (value ? value - SHEAF_SLOT_WAITS : 0) + 1 >= table->spec.admit_after;
}

static inline void prefetch_slot(const sheaf_table *table, uint64_t hash) {
    const sheaf_key_map *part = sheaf_index_map(&table->index, hash);
    if (part->slots) sheaf_key_map_prefetch(part, hash);
}

void sheaf_table_prefetch(const sheaf_table *table, uint64_t key) {
    prefetch_slot(table, sheaf_mix(key));
}

/* Says whether this is the key's first change since the last snapshot. */
static inline bool stamp(const sheaf_table *table, const sheaf_key_map *part,
                         const sheaf_key_slot *slot) {
    uint32_t *stamp = sheaf_key_map_stamp(part, slot);
    bool is_first = table->now - *stamp > table->now - table->last_snapshot;
    *stamp = table->now;
    return is_first;
}

/* Finds the values of up to GROUP keys, and starts loading `bytes` of each row. If those rows are
 * about to be updated and have stamps, `changed` counts the first changes; else it is NULL. */
static inline void find_group(const sheaf_table *table, const uint64_t *keys, size_t count,
                              size_t bytes, uint32_t *values, size_t *changed) {
    uint64_t hashes[GROUP];
    for (size_t i = 0; i < count; i++) {
        hashes[i] = sheaf_mix(keys[i]);
        if (i < AHEAD) prefetch_slot(table, hashes[i]);
    }
    for (size_t i = 0; i < count; i++) {
        if (i + AHEAD < count) prefetch_slot(table, hashes[i + AHEAD]);
        const sheaf_key_map *part = sheaf_index_map(&table->index, hashes[i]);
        const sheaf_key_slot *slot =
            part->slots ? sheaf_key_map_probe(part, keys[i], hashes[i]) : NULL;
        values[i] = slot ? sheaf_table_value(table, part, slot) : 0;
        if (!sheaf_slot_has_row(values[i])) continue;
        if (bytes) sheaf_row_prefetch(sheaf_row_stack_at(&table->rows, values[i]), bytes);
        if (changed) *changed += stamp(table, part, slot);
    }
}

static inline const void *row_of(const sheaf_table *table, uint32_t value) {
    return sheaf_slot_has_row(value) ? sheaf_row_stack_at(&table->rows, value) : NULL;
}

bool sheaf_table_has(const sheaf_table *table, uint64_t key) {
    const void *row = NULL;
    uint32_t value = 0;
    if (table->saved)
        sheaf_saved_table_find(table->saved, &key, 1, &row);
    else
        find_group(table, &key, 1, 1, &value, NULL);
    return row || sheaf_slot_has_row(value);
}

static void start_row(const sheaf_table *table, uint64_t key, float *zeros) {
    sheaf_initial_row(&table->source, &table->spec, key, zeros);
    sheaf_initial_state(&table->spec, zeros);
}

void sheaf_table_read(const sheaf_table *table, const uint64_t *keys, size_t count,
                      sheaf_reading reading, float *out) {
    size_t floats = reading == SHEAF_READ_WHOLE ? table->row_floats : table->spec.width;
    uint32_t values[GROUP] = {0};
    const void *saved[GROUP];
    bool is_bf16 = table->saved ? sheaf_saved_table_is_bf16(table->saved) : table->spec.is_bf16;
    size_t loaded =
        reading == SHEAF_READ_TO_EVALUATE ? sheaf_stored_bytes(floats, is_bf16) : table->row_bytes;
    if (table->tiers) sheaf_tiers_fetch(table, keys, count);
    for (size_t at = 0; at < count; at += GROUP) {
        size_t n = MIN(GROUP, count - at);
        if (table->saved)
            sheaf_saved_table_find(table->saved, keys + at, n, saved);
        else
            find_group(table, keys + at, n, loaded, values, NULL);
        for (size_t i = 0; i < n; i++, out += floats) {
            const void *row = table->saved ? saved[i] : row_of(table, values[i]);
            if (row && !is_bf16)
                memcpy(out, row, floats * sizeof *out);
            else if (row)
                sheaf_row_load(row, true, floats, out);
            else if (reading == SHEAF_READ_WHOLE)
                start_row(table, keys[at + i], memset(out, 0, floats * sizeof *out));
            else if (table->spec.initial ||
                     (reading == SHEAF_READ_TO_TRAIN && admits(table, values[i])))
                sheaf_initial_row(&table->source, &table->spec, keys[at + i], out);
            else
                memset(out, 0, floats * sizeof *out);
        }
    }
}

static void evict(sheaf_table *table, sheaf_key_map *part, sheaf_key_slot *slot) {
    sheaf_row_stack *rows = &table->rows;
    if (sheaf_slot_has_row(slot->value)) {
        const void *moved = memmove(sheaf_row_stack_at(rows, slot->value),
                                    sheaf_row_stack_at(rows, rows->count), rows->row_bytes);
        sheaf_table_slot(table, sheaf_table_key_in(table, moved))->value = slot->value;
        rows->count--;
    }
    sheaf_key_map_remove(part, slot);
}

/* Gives the key's slot, which is new and without sightings if it had none. */
static sheaf_key_slot *enter(sheaf_table *table, uint64_t key, sheaf_key_map **part,
                             GError **error) {
    sheaf_key_map *p = *part = sheaf_index_reserve(&table->index, sheaf_mix(key), error);
    if (!p) return NULL;
    sheaf_key_slot *slot = sheaf_table_slot(table, key);
    if (slot->value) return slot;
    *slot = (sheaf_key_slot){key, SHEAF_SLOT_WAITS};
    if (p->stamped) *sheaf_key_map_stamp(p, slot) = table->last_snapshot - 1;
    p->used++;
    return slot;
}

/* Gives the slot's row, which is new and unwritten if it had none. */
static void *row_for(sheaf_table *table, sheaf_key_slot *slot, GError **error) {
    if (sheaf_slot_has_row(slot->value)) return sheaf_row_stack_at(&table->rows, slot->value);
    if (table->rows.count + 1 == SHEAF_SLOT_WAITS) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_FAILED,
                    "table \"%s\" has 2^32 rows on one server; use more servers", table->spec.name);
        return NULL;
    }
    char *row = sheaf_row_stack_push(&table->rows, table->spec.name, error);
    if (!row) return NULL;
    slot->value = table->rows.count;
    uint64_t key = slot->key;
    if (sheaf_table_moves_rows(table)) memcpy(row + table->row_bytes, &key, sizeof key);
    return row;
}

/* Evicted keys that the sweep has yet to reach start afresh. That moves rows, so it comes before
 * any is pointed at. */
static void drop_stale_rows(sheaf_table *table, const uint64_t *keys, size_t count) {
    for (size_t i = 0; i < count; i++) prefetch_slot(table, sheaf_mix(keys[i]));
    for (size_t i = 0; i < count; i++) {
        sheaf_key_map *part = sheaf_index_map(&table->index, sheaf_mix(keys[i]));
        sheaf_key_slot *slot = sheaf_table_slot(table, keys[i]);
        if (slot && slot->value && !sheaf_table_value(table, part, slot)) evict(table, part, slot);
    }
}

/* For a key that was found without a row. Points `*row` at the one that it has then, if any. */
static bool sight(sheaf_table *table, uint64_t key, float **row, size_t *changed, GError **error) {
    sheaf_key_map *part = NULL;
    sheaf_key_slot *slot = enter(table, key, &part, error);
    if (!slot) return false;
    if (part->stamped) *changed += stamp(table, part, slot);
    if (!sheaf_slot_has_row(slot->value) && !admits(table, slot->value)) {
        slot->value++;
        return true;
    }
    *row = row_for(table, slot, error);
    return *row != NULL;
}

/* Points `rows`, which point at rows in bf16, at floats instead. */
static void open_rows(sheaf_table *table, const uint64_t *keys, size_t count, float **rows) {
    float *floats =
        sheaf_buffer_reserve(&table->open_floats, count * table->row_floats * sizeof *floats);
    open_row *open = (void *)g_array_set_size(table->open_rows, (guint)count)->data;
    guint opened = 0;
    for (size_t i = 0; i < count; i++, floats += table->row_floats) {
        if (!rows[i]) continue;
        open[opened++] = (open_row){.key = keys[i], .stored = (void *)rows[i], .floats = floats};
        sheaf_row_load(rows[i], true, table->row_floats, floats);
        rows[i] = floats;
    }
    g_array_set_size(table->open_rows, opened);
}

static void store_open_rows(sheaf_table *table) {
    if (!table->open_rows->len) return;
    uint64_t stream = sheaf_draw(~table->source.stream, (uint64_t)table->step);
    for (guint i = 0; i < table->open_rows->len; i++) {
        const open_row *row = &g_array_index(table->open_rows, open_row, i);
        sheaf_row_store_stochastic(row->floats, table->row_floats, sheaf_draw(stream, row->key),
                                   row->stored);
    }
    g_array_set_size(table->open_rows, 0);
}

/* Threads find the rows that exist, and give new ones their first values. Between the two, one
 * thread enters the new keys. */
typedef struct {
    sheaf_table *table;
    const uint64_t *keys;
    float **rows;
    uint32_t *values;
    uint32_t *missing; /* the places of the keys without a row, and then of those that got one */
} locating;

static void find_rows(const void *data, size_t from, size_t to,
                      sheaf_buffer *scratch G_GNUC_UNUSED) {
    const locating *l = data;
    size_t changed = 0;
    bool is_stamped = l->table->index.parts->map.stamped;
    for (size_t at = from; at < to; at += GROUP)
        find_group(l->table, l->keys + at, MIN(GROUP, to - at), 0, l->values + at,
                   is_stamped ? &changed : NULL);
    for (size_t i = from; i < to; i++) l->rows[i] = (float *)row_of(l->table, l->values[i]);
    l->table->changed += changed;
}

static void start_rows(const void *data, size_t from, size_t to,
                       sheaf_buffer *scratch G_GNUC_UNUSED) {
    const locating *l = data;
    const sheaf_table *table = l->table;
    g_autofree float *floats = table->spec.is_bf16 ? g_new(float, table->row_floats) : NULL;
    for (size_t i = from; i < to; i++) {
        float *row = l->rows[l->missing[i]];
        start_row(table, l->keys[l->missing[i]],
                  memset(floats ?: row, 0, table->row_floats * sizeof(float)));
        if (floats) sheaf_row_store(floats, table->row_floats, true, row);
    }
}

/* The keys that have been entered get their first values even if a later one fails. */
static bool add_rows(const locating *l, size_t count, sheaf_pool *pool, GError **error) {
    sheaf_table *table = l->table;
    size_t missing = 0;
    for (size_t i = 0; i < count; i++) {
        l->missing[missing] = (uint32_t)i;
        missing += !l->rows[i];
    }
    size_t added = 0;
    size_t changed = 0;
    bool well = true;
    for (size_t i = 0; i < missing && well; i++) {
        if (i + AHEAD < missing) sheaf_table_prefetch(table, l->keys[l->missing[i + AHEAD]]);
        uint32_t place = l->missing[i];
        uint32_t before = table->rows.count;
        well = sight(table, l->keys[place], &l->rows[place], &changed, error);
        l->missing[added] = place;
        added += table->rows.count - before;
    }
    table->changed += changed;
    sheaf_pool_share(pool, added, SHARED_KEYS, start_rows, l, NULL);
    return well;
}

static bool locate(sheaf_table *table, const uint64_t *keys, size_t count, float **rows,
                   sheaf_pool *pool, GError **error) {
    store_open_rows(table);
    if (table->tiers && !sheaf_tiers_settle(table, error)) return false;
    if (table->spec.evict_after) drop_stale_rows(table, keys, count);
    uint32_t *values = sheaf_buffer_reserve(&table->values, 2 * count * sizeof *values);
    locating l = {
        .table = table, .keys = keys, .rows = rows, .values = values, .missing = values + count};
    sheaf_pool_share(pool, count, SHARED_KEYS, find_rows, &l, NULL);
    if (table->tiers) sheaf_tiers_note(table, keys, values, count);
    if (!add_rows(&l, count, pool, error)) return false;
    if (table->spec.is_bf16) open_rows(table, keys, count, rows);
    return true;
}

bool sheaf_table_locate(sheaf_table *table, const uint64_t *keys, size_t count, float **rows,
                        sheaf_pool *pool, GError **error) {
    if (!table->snapshot) return locate(table, keys, count, rows, pool, error);
    sheaf_snapshot_begin_update(table->snapshot);
    bool done = sheaf_snapshot_preserve(table->snapshot, keys, count, error) &&
                locate(table, keys, count, rows, pool, error);
    if (!done) sheaf_snapshot_end_update(table->snapshot);
    return done;
}

/* A key that a snapshot has no memory to keep stays until the next sweep. */
static void sweep(sheaf_table *table, sheaf_key_map *part) {
    for (sheaf_key_slot *slot = part->slots; slot && slot < part->slots + part->capacity; slot++)
        while (slot->value && !sheaf_table_value(table, part, slot) &&
               (!table->snapshot ||
                sheaf_snapshot_preserve(table->snapshot, &(uint64_t){slot->key}, 1, NULL)))
            evict(table, part, slot);
    sheaf_index_shrink(&table->index, part);
}

/* Each part's turn comes with its first partition. */
static void sweep_some(sheaf_table *table) {
    uint32_t period = table->spec.evict_after;
    uint64_t next = table->swept / period;
    table->swept += (uint64_t)SHEAF_PARTITIONS * MIN(SWEEPS, period);
    while (next < table->swept / period) {
        uint32_t partition = next % SHEAF_PARTITIONS;
        sheaf_index_part *part = sheaf_index_part_at(&table->index, partition);
        if (partition == part->first_partition) sweep(table, &part->map);
        next += part->end_partition - partition;
    }
    sheaf_row_stack_trim(&table->rows);
}

void sheaf_table_advance(sheaf_table *table) {
    if (table->snapshot) sheaf_snapshot_begin_update(table->snapshot);
    store_open_rows(table);
    table->now++;
    table->step++;
    sheaf_index_end_step(&table->index);
    if (table->spec.evict_after) sweep_some(table);
    sheaf_table_release(table);
}

void sheaf_table_release(sheaf_table *table) {
    store_open_rows(table);
    if (table->tiers) table->tiers->is_settled = false;
    if (table->snapshot) sheaf_snapshot_end_update(table->snapshot);
}

/* A visit jumps from run to run of a part's slots, by a prime. In the slots' own order, the keys
 * would pile up at one end of a table that grows as it takes them in, which takes quadratic time.
 */
static size_t run_start(const sheaf_key_map *part, size_t turn) {
    return turn * 2654435761U % ((part->capacity + RUN - 1) / RUN) * RUN;
}

static void begin_run(const sheaf_key_map *part, sheaf_table_cursor *cursor) {
    const char *later = (const char *)&part->slots[run_start(part, cursor->turn + 2)];
    for (size_t at = 0; at <= RUN * sizeof *part->slots; at += 64) sheaf_prefetch(later + at);
    cursor->slot = run_start(part, cursor->turn++);
    cursor->end = MIN(cursor->slot + RUN, part->capacity);
}

sheaf_table_entry sheaf_table_entry_of(const sheaf_table *table, const sheaf_key_map *part,
                                       const sheaf_key_slot *slot) {
    return (sheaf_table_entry){
        .key = slot->key,
        .row = row_of(table, slot->value),
        .is_bf16 = table->spec.is_bf16,
        .sightings = sheaf_slot_has_row(slot->value) ? 0 : slot->value - SHEAF_SLOT_WAITS,
        .idle = (uint32_t)MAX(sheaf_slot_idle(part, slot, table->now), 0)};
}

bool sheaf_table_next(const sheaf_table *table, sheaf_table_cursor *cursor,
                      sheaf_table_entry *entry) {
    if (table->saved) {
        *entry = (sheaf_table_entry){.is_bf16 = sheaf_saved_table_is_bf16(table->saved)};
        entry->row = sheaf_saved_table_next(table->saved, &cursor->saved, &entry->key);
        return entry->row != NULL;
    }
    for (; cursor->part < table->index.count; cursor->part++, cursor->turn = 0) {
        const sheaf_key_map *part = &table->index.parts[cursor->part].map;
        while (cursor->slot < cursor->end || cursor->turn * RUN < part->capacity) {
            if (cursor->slot == cursor->end) begin_run(part, cursor);
            const sheaf_key_slot *slot = &part->slots[cursor->slot++];
            if (!sheaf_table_value(table, part, slot)) continue;
            *entry = sheaf_table_entry_of(table, part, slot);
            return true;
        }
    }
    return false;
}

bool sheaf_table_restore(sheaf_table *table, const sheaf_table_entry *entry, GError **error) {
    if (!entry->row && table->spec.admit_after <= 1) return true;
    sheaf_key_map *part = NULL;
    sheaf_key_slot *slot = enter(table, entry->key, &part, error);
    if (!slot) return false;
    if (part->stamped)
        *sheaf_key_map_stamp(part, slot) = table->now - 1 - MIN(entry->idle, INT32_MAX);
    if (!entry->row) {
        if (!sheaf_slot_has_row(slot->value))
            slot->value = SHEAF_SLOT_WAITS + MIN(entry->sightings, SHEAF_MOST_SIGHTINGS);
        return true;
    }
    void *row = row_for(table, slot, error);
    if (!row) return false;
    if (entry->is_bf16 == table->spec.is_bf16)
        memcpy(row, entry->row, table->row_bytes);
    else if (entry->is_bf16)
        sheaf_row_load(entry->row, true, table->row_floats, row);
    else
        sheaf_row_store(entry->row, table->row_floats, true, row);
    return true;
}

sheaf_table_counts sheaf_table_count(const sheaf_table *table) {
    if (!table->saved && !table->spec.evict_after && table->spec.admit_after <= 1)
        return (sheaf_table_counts){table->rows.count, 0};
    sheaf_table_counts counts = {0};
    sheaf_table_cursor cursor = {0};
    for (sheaf_table_entry entry; sheaf_table_next(table, &cursor, &entry);)
        ++*(entry.row ? &counts.rows : &counts.waiting);
    return counts;
}

size_t sheaf_table_changed(const sheaf_table *table) {
    return table->changed;
}

size_t sheaf_table_rows_held(const sheaf_table *table) {
    return table->rows.count;
}
