/* The index gives a key's row number. A key that awaits admission has just its slot there.
 *
 * Under eviction a slot is stamped with its last update, and a key is gone the moment that is too
 * old. A sweep frees its memory a little later, so when that happens changes no result. The last
 * row then takes the place of its row, and has its key at its end for that. */
#include "ps/table.h"

#include <string.h>

#include "ps/index.h"
#include "ps/initial.h"
#include "ps/rows.h"

enum {
    PARTS = SHEAF_INDEX_PARTS,
    GROUP = 128, /* keys whose rows load while the rest are found */
    AHEAD = 32,  /* keys whose slots load meanwhile */
    RUN = 16,    /* slots that a visit reads together */
    SWEEPS = 4,  /* of the whole index, in `evict_after` steps */
    KEY_FLOATS = sizeof(uint64_t) / sizeof(float),
};

/* A slot's value is a row's number, or this plus the key's sightings. */
#define WAITING (UINT32_MAX - SHEAF_MOST_SIGHTINGS)

struct sheaf_table {
    sheaf_variable_spec spec;
    size_t row_floats;
    sheaf_row_stack rows;
    sheaf_index index;
    uint32_t now;   /* updates so far; it may wrap */
    uint64_t swept; /* parts, times `evict_after` */
    float *sink;    /* takes the updates of keys that wait */
    sheaf_row_source source;
};

sheaf_table *sheaf_table_new(const sheaf_variable_spec *spec) {
    sheaf_table *table = g_new0(sheaf_table, 1);
    table->spec = *spec;
    table->row_floats = sheaf_row_floats(spec);
    table->rows = sheaf_row_stack_of(table->row_floats + (spec->evict_after ? KEY_FLOATS : 0));
    table->sink = g_new0(float, table->row_floats);
    sheaf_index_init(&table->index, spec->evict_after != 0, spec->name);
    sheaf_row_source_init(&table->source, spec);
    return table;
}

void sheaf_table_free(sheaf_table *table) {
    if (!table) return;
    sheaf_row_stack_clear(&table->rows);
    sheaf_index_clear(&table->index);
    g_free(table->sink);
    g_free(table);
}

static inline bool is_row(uint32_t value) {
    return value && value < WAITING;
}

/* It is -1 from a key's update until the table advances. */
static inline int64_t idle_steps(const sheaf_table *table, const sheaf_key_map *part,
                                 const sheaf_key_slot *slot) {
    return part->stamped ? (int64_t)(table->now - *sheaf_key_map_stamp(part, slot)) - 1 : 0;
}

/* 0 for a key that has been evicted. */
static inline uint32_t value_of(const sheaf_table *table, const sheaf_key_map *part,
                                const sheaf_key_slot *slot) {
    bool gone = part->stamped && idle_steps(table, part, slot) >= table->spec.evict_after;
    return gone ? 0 : slot->value;
}

/* Whether a key without a row gets one at its next sighting. */
static inline bool admits(const sheaf_table *table, uint32_t value) {
    return (value ? value - WAITING : 0) + 1 >= table->spec.admit_after;
}

static inline void prefetch_slot(const sheaf_table *table, uint64_t hash) {
    const sheaf_key_map *part = sheaf_index_part(&table->index, hash);
    if (part->slots) sheaf_key_map_prefetch(part, hash);
}

static inline void prefetch_row(const sheaf_table *table, uint32_t value, size_t floats) {
    if (!is_row(value)) return;
    const float *row = sheaf_row_stack_at(&table->rows, value);
    for (size_t at = 0; at < MIN(floats, 64); at += 16) sheaf_prefetch(row + at);
    sheaf_prefetch(row + floats - 1);
}

/* Finds the values of up to GROUP keys, and starts loading `floats` of each row. */
static inline void find_group(const sheaf_table *table, const uint64_t *keys, size_t count,
                              size_t floats, uint32_t *values) {
    uint64_t hashes[GROUP];
    for (size_t i = 0; i < count; i++) {
        hashes[i] = sheaf_mix(keys[i]);
        if (i < AHEAD) prefetch_slot(table, hashes[i]);
    }
    for (size_t i = 0; i < count; i++) {
        if (i + AHEAD < count) prefetch_slot(table, hashes[i + AHEAD]);
        const sheaf_key_map *part = sheaf_index_part(&table->index, hashes[i]);
        values[i] =
            part->slots ? value_of(table, part, sheaf_key_map_probe(part, keys[i], hashes[i])) : 0;
        prefetch_row(table, values[i], floats);
    }
}

bool sheaf_table_has(const sheaf_table *table, uint64_t key) {
    uint32_t value = 0;
    find_group(table, &key, 1, 1, &value);
    return is_row(value);
}

static void start_row(const sheaf_table *table, uint64_t key, float *zeros) {
    sheaf_initial_row(&table->source, &table->spec, key, zeros);
    sheaf_initial_state(&table->spec, zeros);
}

void sheaf_table_read(const sheaf_table *table, const uint64_t *keys, size_t count,
                      sheaf_reading reading, float *out) {
    size_t floats = reading == SHEAF_READ_WHOLE ? table->row_floats : table->spec.width;
    uint32_t values[GROUP];
    for (size_t at = 0; at < count; at += GROUP) {
        size_t n = MIN(GROUP, count - at);
        find_group(table, keys + at, n,
                   reading == SHEAF_READ_TO_EVALUATE ? floats : table->row_floats, values);
        for (size_t i = 0; i < n; i++, out += floats) {
            if (is_row(values[i]))
                memcpy(out, sheaf_row_stack_at(&table->rows, values[i]), floats * sizeof *out);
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

static sheaf_key_slot *slot_of(const sheaf_table *table, uint64_t key) {
    uint64_t hash = sheaf_mix(key);
    return sheaf_key_map_probe(sheaf_index_part(&table->index, hash), key, hash);
}

static void evict(sheaf_table *table, sheaf_key_map *part, sheaf_key_slot *slot) {
    sheaf_row_stack *rows = &table->rows;
    if (is_row(slot->value)) {
        float *row = memmove(sheaf_row_stack_at(rows, slot->value),
                             sheaf_row_stack_at(rows, rows->count), rows->floats * sizeof *row);
        uint64_t moved = 0;
        memcpy(&moved, row + table->row_floats, sizeof moved);
        slot_of(table, moved)->value = slot->value;
        rows->count--;
    }
    sheaf_key_map_remove(part, slot);
}

/* Gives the key's slot, which is new and without sightings if it had none. */
static sheaf_key_slot *enter(sheaf_table *table, uint64_t key, sheaf_key_map **part,
                             GError **error) {
    sheaf_key_map *p = *part = sheaf_index_reserve(&table->index, sheaf_mix(key), error);
    if (!p) return NULL;
    sheaf_key_slot *slot = slot_of(table, key);
    if (slot->value) return slot;
    *slot = (sheaf_key_slot){key, WAITING};
    p->used++;
    return slot;
}

/* Gives the slot a row of zeros, which is the one that it has if any. */
static float *clear_row(sheaf_table *table, sheaf_key_slot *slot, GError **error) {
    if (is_row(slot->value))
        return memset(sheaf_row_stack_at(&table->rows, slot->value), 0,
                      table->row_floats * sizeof(float));
    if (table->rows.count + 1 == WAITING) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_FAILED,
                    "table \"%s\" has 2^32 rows on one server; use more servers", table->spec.name);
        return NULL;
    }
    float *row = sheaf_row_stack_push(&table->rows, table->spec.name, error);
    if (!row) return NULL;
    slot->value = table->rows.count;
    uint64_t key = slot->key;
    if (table->spec.evict_after) memcpy(row + table->row_floats, &key, sizeof key);
    return row;
}

/* Evicted keys that the sweep has yet to reach start afresh. That moves rows, so it comes before
 * any is pointed at. */
static void drop_stale_rows(sheaf_table *table, const uint64_t *keys, size_t count) {
    for (size_t i = 0; i < count; i++) prefetch_slot(table, sheaf_mix(keys[i]));
    for (size_t i = 0; i < count; i++) {
        sheaf_key_map *part = sheaf_index_part(&table->index, sheaf_mix(keys[i]));
        sheaf_key_slot *slot = part->slots ? slot_of(table, keys[i]) : NULL;
        if (slot && slot->value && !value_of(table, part, slot)) evict(table, part, slot);
    }
}

static float *sight(sheaf_table *table, uint64_t key, GError **error) {
    sheaf_key_map *part = NULL;
    sheaf_key_slot *slot = enter(table, key, &part, error);
    if (!slot) return NULL;
    if (part->stamped) *sheaf_key_map_stamp(part, slot) = table->now;
    if (is_row(slot->value)) return sheaf_row_stack_at(&table->rows, slot->value);
    if (!admits(table, slot->value)) {
        slot->value++;
        return table->sink;
    }
    float *row = clear_row(table, slot, error);
    if (row) start_row(table, key, row);
    return row;
}

bool sheaf_table_locate(sheaf_table *table, const uint64_t *keys, size_t count, float **rows,
                        GError **error) {
    bool evicts = table->spec.evict_after != 0;
    if (evicts) drop_stale_rows(table, keys, count);
    memset(table->sink, 0, table->row_floats * sizeof(float));
    uint32_t values[GROUP];
    for (size_t at = 0; at < count; at += GROUP) {
        size_t n = MIN(GROUP, count - at);
        find_group(table, keys + at, n, table->row_floats, values);
        for (size_t i = 0; i < n; i++) {
            rows[at + i] = is_row(values[i]) && !evicts
                               ? sheaf_row_stack_at(&table->rows, values[i])
                               : sight(table, keys[at + i], error);
            if (!rows[at + i]) return false;
        }
    }
    return true;
}

static void sweep(sheaf_table *table, sheaf_key_map *part) {
    for (sheaf_key_slot *slot = part->slots; slot && slot < part->slots + part->capacity; slot++)
        while (slot->value && !value_of(table, part, slot)) evict(table, part, slot);
    sheaf_index_shrink(&table->index, part);
}

void sheaf_table_advance(sheaf_table *table) {
    uint32_t period = table->spec.evict_after;
    table->now++;
    sheaf_index_end_step(&table->index);
    if (!period) return;
    uint64_t first = table->swept / period;
    table->swept += (uint64_t)PARTS * MIN(SWEEPS, period);
    for (uint64_t i = first; i < table->swept / period; i++)
        sweep(table, &table->index.parts[i % PARTS]);
    sheaf_row_stack_trim(&table->rows);
}

/* A visit jumps from run to run of a part's slots, by a prime. In the slots' own order, the keys
 * would pile up at one end of a table that grows as it takes them in, which takes quadratic time.
 */
static size_t run_start(const sheaf_key_map *part, size_t turn) {
    return turn * 2654435761U % ((part->capacity + RUN - 1) / RUN) * RUN;
}

static void begin_run(const sheaf_table *table, const sheaf_key_map *part,
                      sheaf_table_cursor *cursor) {
    size_t next = run_start(part, cursor->turn + 1);
    const char *later = (const char *)&part->slots[run_start(part, cursor->turn + 2)];
    for (size_t at = 0; at <= RUN * sizeof *part->slots; at += 64) sheaf_prefetch(later + at);
    for (size_t at = next; cursor->reads_rows && at < MIN(next + RUN, part->capacity); at++)
        prefetch_row(table, part->slots[at].value, table->row_floats);
    cursor->slot = run_start(part, cursor->turn++);
    cursor->end = MIN(cursor->slot + RUN, part->capacity);
}

bool sheaf_table_next(const sheaf_table *table, sheaf_table_cursor *cursor,
                      sheaf_table_entry *entry) {
    for (; cursor->part < PARTS; cursor->part++, cursor->turn = 0) {
        const sheaf_key_map *part = &table->index.parts[cursor->part];
        while (cursor->slot < cursor->end || cursor->turn * RUN < part->capacity) {
            if (cursor->slot == cursor->end) begin_run(table, part, cursor);
            const sheaf_key_slot *slot = &part->slots[cursor->slot++];
            uint32_t value = value_of(table, part, slot);
            if (!value) continue;
            *entry = (sheaf_table_entry){
                .key = slot->key,
                .row = is_row(value) ? sheaf_row_stack_at(&table->rows, value) : NULL,
                .sightings = is_row(value) ? 0 : value - WAITING,
                .idle = (uint32_t)MAX(idle_steps(table, part, slot), 0)};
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
        if (!is_row(slot->value))
            slot->value = WAITING + MIN(entry->sightings, SHEAF_MOST_SIGHTINGS);
        return true;
    }
    float *row = clear_row(table, slot, error);
    if (row) memcpy(row, entry->row, table->row_floats * sizeof *row);
    return row != NULL;
}

sheaf_table_counts sheaf_table_count(const sheaf_table *table) {
    if (!table->spec.evict_after && table->spec.admit_after <= 1)
        return (sheaf_table_counts){table->rows.count, 0};
    sheaf_table_counts counts = {0};
    sheaf_table_cursor cursor = {0};
    for (sheaf_table_entry entry; sheaf_table_next(table, &cursor, &entry);)
        ++*(entry.row ? &counts.rows : &counts.waiting);
    return counts;
}

size_t sheaf_table_rows_held(const sheaf_table *table) {
    return table->rows.count;
}
