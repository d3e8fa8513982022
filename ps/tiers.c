#include "ps/tiers.h"

#include <sys/resource.h>

#include "ps/table_state.h"

enum {
    /* Most cold rows are never seen again, so only one miss in so many brings a row in. A frequent
     * id still comes in soon. */
    MISSES_PER_PROMOTION = 8,
    MOST_HEAT = 3,
    FETCHING_STEPS = 16,
    UNCOUNTED_INDEX_BYTES = 16, /* for each row */
};

sheaf_tiers *sheaf_tiers_new(void) {
    sheaf_tiers *tiers = g_new(sheaf_tiers, 1);
    *tiers = (sheaf_tiers){.heat = g_byte_array_new(),
                           .candidates = g_array_new(false, false, sizeof(uint64_t)),
                           .fetching_steps = FETCHING_STEPS};
    return tiers;
}

void sheaf_tiers_free(sheaf_table *table) {
    sheaf_tiers *tiers = table->tiers;
    if (!tiers) return;
    table->rows.spill->index_bytes -= tiers->index_bytes;
    g_byte_array_unref(tiers->heat);
    g_array_unref(tiers->candidates);
    g_free(tiers);
}

static void count_index(const sheaf_table *table) {
    size_t bytes = table->tiers->heat->len;
    for (size_t i = 0; i < table->index.count; i++)
        bytes += sheaf_key_map_bytes(&table->index.parts[i].map);
    bytes -= MIN(bytes, (size_t)table->rows.count * UNCOUNTED_INDEX_BYTES);
    table->rows.spill->index_bytes += bytes - table->tiers->index_bytes;
    table->tiers->index_bytes = bytes;
}

static void watch_disk(sheaf_tiers *tiers) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    tiers->fetching_steps =
        usage.ru_inblock > tiers->blocks_read ? FETCHING_STEPS : MAX(tiers->fetching_steps - 1, 0);
    tiers->blocks_read = usage.ru_inblock;
}

static uint32_t coolest_row(sheaf_tiers *tiers) {
    for (;;) {
        tiers->hand = tiers->hand % tiers->heat->len + 1;
        guint8 *heat = &tiers->heat->data[tiers->hand - 1];
        if (!*heat) return tiers->hand;
        --*heat;
    }
}

/* The hot row takes the cold one's place, whose page has just been used. */
static void promote(sheaf_table *table, uint64_t key) {
    sheaf_key_slot *slot = sheaf_table_slot(table, key);
    if (!sheaf_slot_has_row(slot->value) || slot->value <= table->tiers->heat->len) return;
    uint32_t hot = coolest_row(table->tiers);
    char *leaving = sheaf_row_stack_at(&table->rows, hot);
    char *coming = sheaf_row_stack_at(&table->rows, slot->value);
    sheaf_table_slot(table, sheaf_table_key_in(table, leaving))->value = slot->value;
    slot->value = hot;
    table->tiers->heat->data[hot - 1] = 1;
    for (size_t i = 0; i < table->rows.row_bytes; i++) {
        char byte = leaving[i];
        leaving[i] = coming[i];
        coming[i] = byte;
    }
}

bool sheaf_tiers_settle(sheaf_table *table, GError **error) {
    sheaf_tiers *tiers = table->tiers;
    if (tiers->is_settled) return true;
    tiers->is_settled = true;
    count_index(table);
    if (!sheaf_row_stack_balance(&table->rows, table->spec.name, error)) return false;
    guint before = tiers->heat->len;
    guint hot = sheaf_row_stack_hot_rows(&table->rows);
    g_byte_array_set_size(tiers->heat, hot);
    if (hot > before) memset(tiers->heat->data + before, 0, hot - before);
    if (hot < table->rows.count) watch_disk(tiers);
    const uint64_t *keys = (void *)tiers->candidates->data;
    for (guint i = 0; i < tiers->candidates->len; i++) sheaf_table_prefetch(table, keys[i]);
    for (guint i = 0; hot && i < tiers->candidates->len; i++) promote(table, keys[i]);
    g_array_set_size(tiers->candidates, 0);
    return true;
}

void sheaf_tiers_note(sheaf_table *table, const uint64_t *keys, const uint32_t *values,
                      size_t count) {
    sheaf_spill *spill = table->rows.spill;
    GByteArray *heat = table->tiers->heat;
    for (size_t i = 0; i < count; i++) {
        if (!sheaf_slot_has_row(values[i])) continue;
        if (values[i] <= heat->len) {
            heat->data[values[i] - 1] += heat->data[values[i] - 1] < MOST_HEAT;
            spill->hits++;
        } else if (spill->misses++ % MISSES_PER_PROMOTION == 0) {
            g_array_append_vals(table->tiers->candidates, &keys[i], 1);
        }
    }
}

void sheaf_tiers_fetch(const sheaf_table *table, const uint64_t *keys, size_t count) {
    uint32_t hot = sheaf_row_stack_hot_rows(&table->rows);
    if (hot == table->rows.count || !table->tiers->fetching_steps) return;
    for (size_t i = 0; i < count; i++) {
        const sheaf_key_slot *slot = sheaf_table_slot(table, keys[i]);
        if (slot && sheaf_slot_has_row(slot->value) && slot->value > hot)
            sheaf_spill_fetch(sheaf_row_stack_at(&table->rows, slot->value), table->rows.row_bytes);
    }
}
