/* Rows lie end to end in chunks, in order of creation. The index from key to row number is cut
 * into parts that grow one at a time, so growth neither stalls a step nor doubles memory. */
#include "ps/table.h"

#include <string.h>

#include "graph/base/pages.h"
#include "graph/base/random.h"
#include "ps/initial.h"

enum {
    PARTS = 64,
    FIRST_SLOTS = 1024,
    CHUNK_BYTES = 32 << 20, /* at least */
    GROUP = 32,             /* keys whose cache misses overlap */
};

typedef struct __attribute__((packed, aligned(4))) {
    uint64_t key;
    uint32_t row; /* counted from 1; 0 in an empty slot, so that no key is reserved */
} slot;

/* Open addressing with linear probing, between 47% and 70% full. */
typedef struct {
    slot *slots;
    uint32_t capacity, used;
} part;

struct sheaf_table {
    sheaf_variable_spec spec;
    size_t row_floats;
    int chunk_shift; /* a chunk has 1 << chunk_shift rows */
    GPtrArray *chunks;
    uint32_t size;
    part parts[PARTS];
    sheaf_row_source source;
};

sheaf_table *sheaf_table_new(const sheaf_variable_spec *spec) {
    sheaf_table *table = g_new0(sheaf_table, 1);
    table->spec = *spec;
    table->row_floats = sheaf_row_floats(spec);
    table->chunk_shift = (int)g_bit_storage(CHUNK_BYTES / (table->row_floats * sizeof(float)));
    table->chunks = g_ptr_array_new();
    sheaf_row_source_init(&table->source, spec);
    return table;
}

static size_t chunk_bytes(const sheaf_table *table) {
    return table->row_floats * sizeof(float) << table->chunk_shift;
}

void sheaf_table_free(sheaf_table *table) {
    if (!table) return;
    for (guint i = 0; i < table->chunks->len; i++)
        sheaf_pages_free(table->chunks->pdata[i], chunk_bytes(table));
    for (int i = 0; i < PARTS; i++)
        sheaf_pages_free(table->parts[i].slots, table->parts[i].capacity * sizeof(slot));
    g_ptr_array_unref(table->chunks);
    g_free(table);
}

size_t sheaf_table_size(const sheaf_table *table) {
    return table->size;
}

static inline float *row_at(const sheaf_table *table, uint32_t row) {
    float *chunk = table->chunks->pdata[(row - 1) >> table->chunk_shift];
    return chunk + ((row - 1) & ((1U << table->chunk_shift) - 1)) * table->row_floats;
}

/* The hash's top bits chose the server, so they are all alike here. These use the rest. */
static inline size_t part_of(uint64_t hash) {
    return (hash >> 32) % PARTS;
}

static inline uint32_t home_of(const part *p, uint64_t hash) {
    return sheaf_below((uint32_t)hash, p->capacity);
}

/* The slot that holds `key`, or the empty one where it would go. */
static inline slot *probe(const part *p, uint64_t key, uint64_t hash) {
    uint32_t at = home_of(p, hash);
    while (p->slots[at].row && p->slots[at].key != key) at = at + 1 == p->capacity ? 0 : at + 1;
    return &p->slots[at];
}

/* Finds up to GROUP rows, NULL where there is none, and starts loading `floats` of each. */
static inline void find_group(const sheaf_table *table, const uint64_t *keys, size_t count,
                              size_t floats, float **rows) {
    uint64_t hashes[GROUP];
    for (size_t i = 0; i < count; i++) {
        hashes[i] = sheaf_mix(keys[i]);
        const part *p = &table->parts[part_of(hashes[i])];
        if (!p->slots) continue;
        const char *home = (const char *)&p->slots[home_of(p, hashes[i])];
        __builtin_prefetch(home);
        __builtin_prefetch(home + 3 * sizeof(slot));
    }
    for (size_t i = 0; i < count; i++) {
        const part *p = &table->parts[part_of(hashes[i])];
        uint32_t row = p->slots ? probe(p, keys[i], hashes[i])->row : 0;
        rows[i] = row ? row_at(table, row) : NULL;
        if (!row) continue;
        for (size_t at = 0; at < MIN(floats, 64); at += 16) __builtin_prefetch(rows[i] + at);
        __builtin_prefetch(rows[i] + floats - 1);
    }
}

void sheaf_table_read(const sheaf_table *table, const uint64_t *keys, size_t count, bool training,
                      float *out) {
    size_t width = table->spec.width;
    float *rows[GROUP];
    for (size_t at = 0; at < count; at += GROUP) {
        size_t n = MIN(GROUP, count - at);
        find_group(table, keys + at, n, width, rows);
        for (size_t i = 0; i < n; i++, out += width) {
            if (rows[i])
                memcpy(out, rows[i], width * sizeof *out);
            else if (training || table->spec.initial)
                sheaf_initial_row(&table->source, &table->spec, keys[at + i], out);
            else
                memset(out, 0, width * sizeof *out);
        }
    }
}

static bool grow(sheaf_table *table, part *old, GError **error) {
    /* Parts fill at the same rate. Different first sizes keep them from growing in one step. */
    size_t first = FIRST_SLOTS + (size_t)(old - table->parts) * FIRST_SLOTS / 2 / PARTS;
    part new = {NULL, MAX(old->capacity + old->capacity / 2, (uint32_t)first), old->used};
    new.slots = sheaf_pages_new(new.capacity * sizeof(slot), table->spec.name, error);
    if (!new.slots) return false;
    for (const slot *s = old->slots; s && s < old->slots + old->capacity; s++)
        if (s->row) *probe(&new, s->key, sheaf_mix(s->key)) = *s;
    sheaf_pages_free(old->slots, old->capacity * sizeof(slot));
    *old = new;
    return true;
}

static bool make_room(sheaf_table *table, part *p, GError **error) {
    if (table->size == UINT32_MAX)
        return sheaf_fail(error, "table \"%s\" has 2^32 rows on one server; use more servers",
                          table->spec.name);
    if (p->used >= p->capacity / 10 * 7 && !grow(table, p, error)) return false;
    if (table->size >> table->chunk_shift < table->chunks->len) return true;
    void *chunk = sheaf_pages_new(chunk_bytes(table), table->spec.name, error);
    if (chunk) g_ptr_array_add(table->chunks, chunk);
    return chunk != NULL;
}

static float *create(sheaf_table *table, uint64_t key, GError **error) {
    uint64_t hash = sheaf_mix(key);
    part *p = &table->parts[part_of(hash)];
    if (!make_room(table, p, error)) return NULL;
    slot *s = probe(p, key, hash);
    if (s->row) return row_at(table, s->row); /* the key came twice in one group */
    *s = (slot){key, ++table->size};
    p->used++;
    float *row = row_at(table, s->row);
    sheaf_initial_row(&table->source, &table->spec, key, row);
    sheaf_initial_state(&table->spec, row);
    return row;
}

bool sheaf_table_locate(sheaf_table *table, const uint64_t *keys, size_t count, float **rows,
                        GError **error) {
    for (size_t at = 0; at < count; at += GROUP) {
        size_t n = MIN(GROUP, count - at);
        find_group(table, keys + at, n, table->row_floats, rows + at);
        for (size_t i = at; i < at + n; i++) {
            if (!rows[i]) rows[i] = create(table, keys[i], error);
            if (!rows[i]) return false;
        }
    }
    return true;
}

const float *sheaf_table_next(const sheaf_table *table, sheaf_table_cursor *cursor, uint64_t *key) {
    for (; cursor->part < PARTS; cursor->part++, cursor->slot = 0) {
        const part *p = &table->parts[cursor->part];
        while (cursor->slot < p->capacity) {
            const slot *s = &p->slots[cursor->slot++];
            if (!s->row) continue;
            *key = s->key;
            return row_at(table, s->row);
        }
    }
    return NULL;
}
