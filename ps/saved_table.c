/* A block's keys are in the order of their hashes, which are spread evenly. So a key's hash says
 * nearly where it is, and the hash found there says how far off that was. */
#include "ps/saved_table.h"

#include "base/prefetch.h"
#include "base/random.h"

enum {
    GROUP = 64,      /* keys that are searched for together, so that their loads overlap */
    CORRECTIONS = 2, /* of a guess, before the search goes on in steps that double */
};

/* One shard's part of the table. */
typedef struct {
    sheaf_shard *shard;
    const sheaf_shard_table *table;
    int64_t age; /* steps from the shard's to the checkpoint's */
} layer;

/* A block, as a search needs it. */
typedef struct {
    const layer *layer;
    uint64_t least_hash;
    double density; /* rows for each value of the hash */
    size_t first, last;
} span;

struct sheaf_saved_table {
    GArray *layers, *spans; /* the newest first */
    /* Partition p is in the spans that `covering` numbers from starts[p] up to starts[p + 1]. */
    uint32_t starts[SHEAF_PARTITIONS + 1];
    uint32_t *covering;
};

static void layer_clear(gpointer data) {
    sheaf_shard_unref(((layer *)data)->shard);
}

static span span_of(const layer *from, const sheaf_block *block) {
    int shift = 64 - SHEAF_PARTITION_BITS;
    double width = (block->end_partition - block->first_partition) * (double)(1ULL << shift);
    return (span){.layer = from,
                  .least_hash = (uint64_t)block->first_partition << shift,
                  .density = (double)block->rows / width,
                  .first = block->first_row,
                  .last = block->first_row + block->rows - 1};
}

static void list_spans(sheaf_saved_table *saved) {
    g_autoptr(GPtrArray) blocks = g_ptr_array_new();
    for (guint i = 0; i < saved->layers->len; i++) {
        const layer *from = &g_array_index(saved->layers, layer, i);
        for (guint b = 0; b < from->table->blocks->len; b++) {
            sheaf_block *block = &g_array_index(from->table->blocks, sheaf_block, b);
            if (!block->rows) continue;
            span next = span_of(from, block);
            g_array_append_val(saved->spans, next);
            g_ptr_array_add(blocks, block);
            for (uint32_t p = block->first_partition; p < block->end_partition; p++)
                saved->starts[p]++;
        }
    }
    for (int p = 1; p <= SHEAF_PARTITIONS; p++) saved->starts[p] += saved->starts[p - 1];
    saved->covering = g_new(uint32_t, saved->starts[SHEAF_PARTITIONS]);
    for (guint i = blocks->len; i--;) {
        const sheaf_block *block = blocks->pdata[i];
        for (uint32_t p = block->first_partition; p < block->end_partition; p++)
            saved->covering[--saved->starts[p]] = i;
    }
}

sheaf_saved_table *sheaf_saved_table_new(const GPtrArray *shards, const char *name) {
    sheaf_saved_table *saved = g_new0(sheaf_saved_table, 1);
    saved->layers = g_array_new(false, false, sizeof(layer));
    saved->spans = g_array_new(false, false, sizeof(span));
    g_array_set_clear_func(saved->layers, layer_clear);
    for (guint i = shards->len; i--;) {
        sheaf_shard *shard = shards->pdata[i];
        const sheaf_shard *newest = shards->pdata[shards->len - 1];
        layer next = {.table = sheaf_shard_find_table(shard, name),
                      .age = newest->step - shard->step};
        if (!next.table) continue;
        sheaf_shard_sort(shard);
        next.shard = sheaf_shard_ref(shard);
        g_array_append_val(saved->layers, next);
    }
    list_spans(saved);
    return saved;
}

void sheaf_saved_table_free(sheaf_saved_table *table) {
    if (!table) return;
    g_array_unref(table->layers);
    g_array_unref(table->spans);
    g_free(table->covering);
    g_free(table);
}

bool sheaf_saved_table_is_bf16(const sheaf_saved_table *table) {
    return table->layers->len && g_array_index(table->layers, layer, 0).table->is_bf16;
}

/* The search for one key. */
typedef struct {
    uint64_t hash;
    const void **row;
    uint32_t next, end; /* in `covering`: the spans that are yet to be tried */
    const span *span;
    size_t place;
} search;

static inline uint64_t hash_at(const span *within, size_t place) {
    const sheaf_shard_table *table = within->layer->table;
    return sheaf_mix(table->keys[sheaf_shard_row_at(table, place)]);
}

/* Guesses the key's place from a place that has `known` for its hash. */
static inline void guess(search *s, size_t from, uint64_t known) {
    const span *within = s->span;
    double apart = s->hash >= known ? (double)(s->hash - known) : -(double)(known - s->hash);
    double place = (double)from + apart * within->density + 0.5;
    s->place = (size_t)CLAMP(place, (double)within->first, (double)within->last);
    const sheaf_shard_table *table = within->layer->table;
    sheaf_prefetch(&table->keys[sheaf_shard_row_at(table, s->place)]);
}

/* Moves to the first place whose hash is not below the key's, or else to the last. */
static inline bool settle(search *s) {
    const span *within = s->span;
    size_t low = s->place;
    size_t high = s->place;
    for (size_t step = 1; high < within->last && hash_at(within, high) < s->hash; step *= 2) {
        low = high + 1;
        high = MIN(high + step, within->last);
    }
    for (size_t step = 1; low > within->first && hash_at(within, low - 1) >= s->hash; step *= 2) {
        high = low - 1;
        low -= MIN(step, low - within->first);
    }
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (hash_at(within, middle) < s->hash)
            low = middle + 1;
        else
            high = middle;
    }
    s->place = low;
    return hash_at(within, low) == s->hash;
}

static inline const void *row_of(const layer *from, size_t row) {
    const sheaf_shard_table *table = from->table;
    bool evicted =
        from->age && table->idle && sheaf_saved_key_is_evicted(table, table->idle[row], from->age);
    return evicted ? NULL : sheaf_shard_row(table, row);
}

/* Tries each search's next span. It keeps those that must go on, and gives their number. */
static size_t try_next_spans(const sheaf_saved_table *saved, search *searches, size_t count) {
    for (search *s = searches; s < searches + count; s++) {
        s->span = &g_array_index(saved->spans, span, saved->covering[s->next++]);
        guess(s, s->span->first, s->span->least_hash);
    }
    for (int round = 0; round < CORRECTIONS; round++)
        for (search *s = searches; s < searches + count; s++)
            guess(s, s->place, hash_at(s->span, s->place));
    size_t left = 0;
    for (search *s = searches; s < searches + count; s++) {
        if (settle(s)) {
            const layer *from = s->span->layer;
            *s->row = row_of(from, sheaf_shard_row_at(from->table, s->place));
            sheaf_prefetch(*s->row);
        } else if (s->next < s->end) {
            searches[left++] = *s;
        }
    }
    return left;
}

void sheaf_saved_table_find(const sheaf_saved_table *table, const uint64_t *keys, size_t count,
                            const void **rows) {
    search searches[GROUP];
    for (size_t at = 0; at < count; at += GROUP) {
        size_t open = 0;
        for (size_t i = at; i < MIN(at + GROUP, count); i++) {
            uint64_t hash = sheaf_mix(keys[i]);
            const uint32_t *starts = &table->starts[sheaf_partition_of(hash)];
            rows[i] = NULL;
            searches[open] =
                (search){.hash = hash, .row = &rows[i], .next = starts[0], .end = starts[1]};
            open += starts[0] < starts[1];
        }
        while (open) open = try_next_spans(table, searches, open);
    }
}

const void *sheaf_saved_table_next(const sheaf_saved_table *table, sheaf_saved_cursor *cursor,
                                   uint64_t *key) {
    for (; cursor->shard < table->layers->len; cursor->shard++, cursor->row = 0) {
        const layer *from = &g_array_index(table->layers, layer, cursor->shard);
        while (cursor->row < from->table->count) {
            *key = from->table->keys[cursor->row];
            const void *row = row_of(from, cursor->row++);
            const void *newest = row;
            if (row && from->age) sheaf_saved_table_find(table, key, 1, &newest);
            if (row && row == newest) return row;
        }
    }
    return NULL;
}
