/* The row to give up is found by a hand that circles the entries and takes one credit from each,
 * until it meets one that has none. A hit earns a credit, so an id seen just once goes first. */
#include "worker/cache/cache.h"

#include <string.h>

#include "base/key_map.h"
#include "base/pages.h"
#include "graph/ops/ops.h"

enum {
    MOST_CREDITS = 3,
    FIRST_SLOTS = 1024,
    AHEAD = 16,  /* keys or places whose memory is being loaded */
    GROUP = 128, /* keys whose entries or rows load while the rest are found */
};

typedef struct {
    uint64_t key;
    uint32_t fetched, used; /* swaps; they may wrap */
    uint8_t credits;
    bool held, changed;
} entry;

typedef struct {
    sheaf_caches *all;
    sheaf_variable_spec spec;
    size_t floats;       /* in a row */
    sheaf_key_map index; /* to a place plus 1 */
    /* By place, in one mapping but for rows on a device. Only the first `places` are touched. */
    entry *entries;
    float *rows, *originals;
    uint32_t places, hand;
    GArray *vacant, *missing;
    /* What this swap writes back from a device: places, their keys, and their rows. */
    GArray *leaving, *leaving_keys;
    sheaf_buffer taken;
    uint32_t now, needed; /* the swap, and its distinct keys so far */
    sheaf_swap_options options;
    sheaf_cache_trade *trades;
} cache;

static size_t mapped_bytes(const cache *c) {
    size_t copies = c->spec.device ? 1 : 2;
    return c->spec.capacity * (sizeof(entry) + copies * c->floats * sizeof(float));
}

static float *row_at(const cache *c, uint32_t place) {
    return c->rows + place * c->floats;
}

static sheaf_key_slot *slot_of(const cache *c, uint64_t key) {
    return sheaf_key_map_probe(&c->index, key, sheaf_mix(key));
}

/* Finds keys[i] in a loop over all `keys`, and starts loading a later one's slot. */
static inline sheaf_key_slot *next_slot(const cache *c, const uint64_t *keys, size_t i,
                                        size_t count) {
    if (i + AHEAD < count) sheaf_key_map_prefetch(&c->index, sheaf_mix(keys[i + AHEAD]));
    return slot_of(c, keys[i]);
}

static uint32_t place_in(const sheaf_key_slot *slot) {
    g_assert(slot->value);
    return slot->value - 1;
}

static void prefetch_row(const cache *c, uint32_t place) {
    if (!c->spec.device) sheaf_row_prefetch(row_at(c, place), c->floats * sizeof(float));
    if (c->options.added)
        sheaf_row_prefetch(c->originals + place * c->options.added,
                           c->options.added * sizeof(float));
}

/* Starts loading what it takes to give up a place. */
static void prefetch_place(const cache *c, uint32_t place) {
    sheaf_key_map_prefetch(&c->index, sheaf_mix(c->entries[place].key));
    prefetch_row(c, place);
}

static sheaf_cache_trade *trade_for(const cache *c, uint64_t key) {
    return &c->trades[sheaf_shard_of(key, c->options.servers)];
}

static sheaf_device_rows rows_at(const cache *c, const uint32_t *places, size_t count) {
    return (sheaf_device_rows){
        .matrix = c->rows, .floats = c->floats, .numbers = places, .count = count};
}

static void hand_over(const cache *c, uint64_t key, uint32_t place, const float *row) {
    const sheaf_cache_trade *trade = trade_for(c, key);
    g_array_append_val(trade->keys, key);
    g_array_append_vals(trade->rows, row, (guint)c->floats);
    float *sent = &g_array_index(trade->rows, float, trade->rows->len - c->floats);
    float *original = c->originals + place * c->options.added;
    for (size_t i = 0; i < c->options.added; i++) sent[i] -= original[i];
    memcpy(original, row, c->options.added * sizeof *original);
}

/* A device's rows come down together at the end of the swap. Only a fill overwrites them. */
static void write_back(const cache *c, uint32_t place) {
    entry *e = &c->entries[place];
    if (!e->changed) return;
    e->changed = false;
    if (!c->spec.device) {
        hand_over(c, e->key, place, row_at(c, place));
        return;
    }
    g_array_append_val(c->leaving_keys, e->key);
    g_array_append_val(c->leaving, place);
}

static bool hand_over_from_device(cache *c, GError **error) {
    sheaf_device_rows from = rows_at(c, (void *)c->leaving->data, c->leaving->len);
    float *rows = sheaf_buffer_reserve(&c->taken, from.count * c->floats * sizeof *rows);
    if (!c->spec.device->download_rows(c->spec.device, rows, from, error)) return false;
    for (size_t i = 0; i < from.count; i++)
        hand_over(c, g_array_index(c->leaving_keys, uint64_t, i), from.numbers[i],
                  rows + i * c->floats);
    g_array_set_size(c->leaving, 0);
    g_array_set_size(c->leaving_keys, 0);
    return true;
}

static void give_up(cache *c, uint32_t place) {
    write_back(c, place);
    sheaf_key_map_remove(&c->index, slot_of(c, c->entries[place].key));
    c->entries[place].held = false;
    g_array_append_val(c->vacant, place);
}

/* They are picked out first, so that no branch depends on a place, and their memory can load. */
static void give_up_older_than(cache *c, uint32_t swaps) {
    enum { PLACES = 512 };
    for (uint32_t first = 0; first < c->places; first += PLACES) {
        uint32_t due[PLACES];
        size_t count = 0;
        for (uint32_t place = first; place < MIN(first + PLACES, c->places); place++) {
            due[count] = place;
            count += c->entries[place].held & (c->now - c->entries[place].fetched > swaps);
        }
        for (size_t i = 0; i < count + AHEAD; i++) {
            if (i < count) prefetch_place(c, due[i]);
            if (i >= AHEAD) give_up(c, due[i - AHEAD]);
        }
    }
}

/* Vacant places are used first, so there are no more to visit than `staleness` batches fill.
 *
 * A flush empties a cache that shares its table. It is then as a new one would be that started from
 * the servers' rows, so a run that is resumed from a checkpoint gets the same bits. */
static void merge_what_is_due(cache *c) {
    uint32_t staleness = c->options.staleness;
    for (uint32_t place = 0; !staleness && place < c->places; place++) write_back(c, place);
    if (!staleness) return;
    give_up_older_than(c, c->options.flush ? 0 : staleness - 1);
    if (!c->options.flush) return;
    c->places = c->hand = 0;
    g_array_set_size(c->vacant, 0);
}

static uint32_t take_place(cache *c) {
    if (!c->vacant->len && c->places < c->spec.capacity) return c->places++;
    for (; !c->vacant->len; c->hand = (c->hand + 1) % c->places) {
        entry *e = &c->entries[c->hand];
        if (c->hand + AHEAD < c->places && !e[AHEAD].credits) prefetch_place(c, c->hand + AHEAD);
        if (e->used == c->now) continue;
        if (e->credits)
            e->credits--;
        else
            give_up(c, c->hand);
    }
    uint32_t place = g_array_index(c->vacant, uint32_t, c->vacant->len - 1);
    g_array_set_size(c->vacant, c->vacant->len - 1);
    return place;
}

static bool want(cache *c, uint64_t key, GError **error) {
    if (c->needed++ == c->spec.capacity)
        return sheaf_refuse(error,
                            "cluster.cache_rows is %u, too small for one batch, which has more "
                            "distinct ids in \"%s\"; raise it, or lower train.batch",
                            c->spec.capacity, c->spec.name);
    uint32_t place = take_place(c);
    if (sheaf_key_map_is_full(&c->index) &&
        !sheaf_key_map_resize(&c->index, c->index.capacity / 2 * 3, c->spec.name, error))
        return false;
    *slot_of(c, key) = (sheaf_key_slot){key, place + 1};
    c->index.used++;
    c->entries[place] = (entry){.key = key, .fetched = c->now, .used = c->now, .held = true};
    g_array_append_val(trade_for(c, key)->wanted, key);
    g_array_append_val(trade_for(c, key)->places, place);
    c->all->misses++;
    return true;
}

static void note_hits(cache *c, const uint64_t *keys, size_t count) {
    uint64_t *missing = (void *)g_array_set_size(c->missing, (guint)count + 1)->data;
    guint missed = 0;
    for (size_t first = 0; first < count; first += GROUP) {
        uint32_t places[GROUP];
        size_t found = 0;
        for (size_t i = first; i < MIN(first + GROUP, count); i++) {
            uint32_t value = next_slot(c, keys, i, count)->value;
            missing[missed] = keys[i];
            places[found] = value - (value != 0);
            sheaf_prefetch(&c->entries[places[found]]);
            missed += value == 0;
            found += value != 0;
        }
        for (size_t i = 0; i < found; i++) {
            entry *e = &c->entries[places[i]];
            if (e->used == c->now) continue;
            e->used = c->now;
            e->credits = MIN(e->credits + 1, MOST_CREDITS);
            c->needed++;
            c->all->hits++;
        }
    }
    g_array_set_size(c->missing, missed);
}

/* An array has memory from the start, since a tensor without any counts as absent. */
static GArray *emptied(GArray *array, guint element) {
    return array ? g_array_set_size(array, 0) : g_array_sized_new(false, false, element, 1);
}

const sheaf_cache_trade *sheaf_cache_swap(sheaf_table *table, const uint64_t *keys, size_t count,
                                          sheaf_swap_options options, GError **error) {
    cache *c = (cache *)table;
    c->options = options;
    c->now++;
    c->needed = 0;
    if (!c->trades) c->trades = g_new0(sheaf_cache_trade, (size_t)options.servers);
    for (sheaf_cache_trade *t = c->trades; t < c->trades + options.servers; t++)
        *t = (sheaf_cache_trade){.wanted = emptied(t->wanted, sizeof *keys),
                                 .keys = emptied(t->keys, sizeof *keys),
                                 .rows = emptied(t->rows, sizeof(float)),
                                 .places = emptied(t->places, sizeof(uint32_t))};
    if (options.staleness || options.flush) merge_what_is_due(c);
    note_hits(c, keys, count);
    const uint64_t *missing = (void *)c->missing->data;
    for (guint i = 0; i < c->missing->len; i++)
        if (!next_slot(c, missing, i, c->missing->len)->value && !want(c, missing[i], error))
            return NULL;
    return !c->spec.device || hand_over_from_device(c, error) ? c->trades : NULL;
}

bool sheaf_cache_fill(sheaf_table *table, int server, const sheaf_tensor *rows, GError **error) {
    const cache *c = (cache *)table;
    const GArray *places = c->trades[server].places;
    if (rows->count != places->len * c->floats)
        return sheaf_fail(error, "server:%d sent other rows than were asked for", server);
    const float *row = rows->data;
    sheaf_device *device = c->spec.device;
    if (device) device->upload_rows(device, rows_at(c, (void *)places->data, places->len), row);
    for (guint i = 0; i < places->len; i++, row += c->floats) {
        if (i + AHEAD < places->len) prefetch_row(c, g_array_index(places, uint32_t, i + AHEAD));
        uint32_t place = g_array_index(places, uint32_t, i);
        if (!device) memcpy(row_at(c, place), row, c->floats * sizeof *row);
        memcpy(c->originals + place * c->options.added, row, c->options.added * sizeof *row);
    }
    return true;
}

sheaf_device_rows sheaf_cache_find(sheaf_table *table, const uint64_t *keys, size_t count,
                                   bool will_change, uint32_t *places) {
    const cache *c = (cache *)table;
    for (size_t i = 0; i < count; i++) {
        places[i] = place_in(next_slot(c, keys, i, count));
        if (will_change) c->entries[places[i]].changed = true;
    }
    return rows_at(c, places, count);
}

static size_t row_floats(const sheaf_table *table) {
    return ((const cache *)table)->floats;
}

static void read_rows(const sheaf_table *table, const uint64_t *keys, size_t count,
                      sheaf_reading reading G_GNUC_UNUSED, float *out) {
    const cache *c = (const cache *)table;
    size_t bytes = c->spec.width * sizeof *out;
    for (size_t first = 0; first < count; first += GROUP) {
        const float *rows[GROUP];
        size_t n = MIN(GROUP, count - first);
        for (size_t i = 0; i < n; i++) {
            rows[i] = row_at(c, place_in(next_slot(c, keys, first + i, count)));
            sheaf_row_prefetch(rows[i], bytes);
        }
        for (size_t i = 0; i < n; i++, out += c->spec.width) memcpy(out, rows[i], bytes);
    }
}

static bool locate_rows(sheaf_table *table, const uint64_t *keys, size_t count, float **rows,
                        sheaf_pool *pool G_GNUC_UNUSED, GError **error G_GNUC_UNUSED) {
    const cache *c = (cache *)table;
    for (size_t i = 0; i < count; i++) {
        uint32_t place = place_in(next_slot(c, keys, i, count));
        c->entries[place].changed = true;
        rows[i] = row_at(c, place);
    }
    return true;
}

static void advance(sheaf_table *table G_GNUC_UNUSED) {}

static sheaf_table *open_cache(sheaf_store *store, const sheaf_variable_spec *spec,
                               GError **error) {
    cache *c = g_new(cache, 1);
    *c = (cache){.all = (sheaf_caches *)store,
                 .spec = *spec,
                 .floats = sheaf_row_floats(spec),
                 .vacant = emptied(NULL, sizeof(uint32_t)),
                 .missing = emptied(NULL, sizeof(uint64_t)),
                 .leaving = emptied(NULL, sizeof(uint32_t)),
                 .leaving_keys = emptied(NULL, sizeof(uint64_t))};
    g_ptr_array_add(c->all->caches, c);
    c->entries = sheaf_pages_new(mapped_bytes(c), "cluster.cache_rows", error);
    if (!c->entries) return NULL;
    size_t floats = spec->capacity * c->floats;
    c->originals = (float *)(c->entries + spec->capacity);
    c->rows = spec->device ? spec->device->allocate(spec->device, floats * sizeof(float),
                                                    "cluster.cache_rows", error)
                           : c->originals + floats;
    if (!c->rows) return NULL;
    return sheaf_key_map_resize(&c->index, FIRST_SLOTS, spec->name, error) ? (sheaf_table *)c
                                                                           : NULL;
}

static void cache_free(gpointer data) {
    cache *c = data;
    for (int i = 0; i < c->options.servers; i++) {
        const sheaf_cache_trade *t = &c->trades[i];
        GArray *arrays[] = {t->wanted, t->keys, t->rows, t->places};
        for (size_t a = 0; a < G_N_ELEMENTS(arrays); a++) g_array_unref(arrays[a]);
    }
    g_free(c->trades);
    g_array_unref(c->vacant);
    g_array_unref(c->missing);
    g_array_unref(c->leaving);
    g_array_unref(c->leaving_keys);
    sheaf_buffer_clear(&c->taken);
    if (c->spec.device) c->spec.device->release(c->spec.device, c->rows);
    sheaf_key_map_clear(&c->index);
    sheaf_pages_free(c->entries, mapped_bytes(c));
    g_free(c);
}

static float *open_dense(sheaf_store *store, const sheaf_variable_spec *spec, GError **error) {
    sheaf_store *dense = ((sheaf_caches *)store)->dense;
    return dense->dense(dense, spec, error);
}

sheaf_caches *sheaf_caches_new(sheaf_store *dense) {
    sheaf_caches *caches = g_new(sheaf_caches, 1);
    *caches = (sheaf_caches){.store = {.dense = open_dense,
                                       .table = open_cache,
                                       .row_floats = row_floats,
                                       .read = read_rows,
                                       .locate = locate_rows,
                                       .advance = advance},
                             .dense = dense,
                             .caches = g_ptr_array_new_with_free_func(cache_free)};
    return caches;
}

void sheaf_caches_free(sheaf_caches *caches) {
    if (!caches) return;
    g_ptr_array_unref(caches->caches);
    g_free(caches);
}
