#include "ps/moving.h"

#include "ps/table_state.h"

GArray *sheaf_table_list(const sheaf_table *table, uint32_t first, uint32_t end) {
    GArray *entries = g_array_new(false, false, sizeof(sheaf_table_entry));
    for (uint32_t p = first; p < end; p = sheaf_index_part_at(&table->index, p)->end_partition) {
        const sheaf_key_map *map = &sheaf_index_part_at(&table->index, p)->map;
        for (uint32_t i = 0; i < map->capacity; i++) {
            const sheaf_key_slot *slot = &map->slots[i];
            uint32_t partition = sheaf_partition_of(sheaf_mix(slot->key));
            if (partition - first >= end - first || !sheaf_table_value(table, map, slot)) continue;
            sheaf_table_entry entry = sheaf_table_entry_of(table, map, slot);
            g_array_append_val(entries, entry);
            if (table->tiers) sheaf_tiers_fetch(table, &entry.key, 1);
        }
    }
    return entries;
}

/* Adds the numbers of the rows that it frees to `holes`. */
static void drop_foreign_keys(const sheaf_table *table, sheaf_key_map *map, GArray *holes) {
    const uint16_t *owners = sheaf_partition_owners(table->spec.shards);
    for (uint32_t i = 0; i < map->capacity; i++) {
        sheaf_key_slot *slot = &map->slots[i];
        while (slot->value &&
               owners[sheaf_partition_of(sheaf_mix(slot->key))] != table->spec.shard) {
            uint32_t value = slot->value;
            if (sheaf_slot_has_row(value)) g_array_append_val(holes, value);
            sheaf_key_map_remove(map, slot);
        }
    }
}

/* Moves each row above `count` into a hole that is not. */
static void fill_holes(const sheaf_table *table, const sheaf_key_map *map, uint32_t count,
                       const uint32_t **hole) {
    for (uint32_t i = 0; i < map->capacity; i++) {
        sheaf_key_slot *slot = &map->slots[i];
        if (!sheaf_slot_has_row(slot->value) || slot->value <= count) continue;
        while (**hole > count) ++*hole;
        memcpy(sheaf_row_stack_at(&table->rows, **hole),
               sheaf_row_stack_at(&table->rows, slot->value), table->rows.row_bytes);
        slot->value = *(*hole)++;
    }
}

void sheaf_table_reshard(sheaf_table *table, const sheaf_variable_spec *spec) {
    table->spec = *spec;
    table->index.name = spec->name;
    sheaf_index *index = &table->index;
    g_autoptr(GArray) holes = g_array_new(false, false, sizeof(uint32_t));
    for (size_t i = 0; i < index->count; i++) {
        drop_foreign_keys(table, &index->parts[i].map, holes);
        sheaf_index_shrink(index, &index->parts[i].map);
    }
    uint32_t count = table->rows.count - holes->len;
    const uint32_t *hole = (void *)holes->data;
    for (size_t i = 0; holes->len && i < index->count; i++)
        fill_holes(table, &index->parts[i].map, count, &hole);
    table->rows.count = count;
    sheaf_row_stack_trim(&table->rows);
}
