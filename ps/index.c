#include "ps/index.h"

enum { FIRST_SLOTS = 1024, SPLIT_SLOTS = 400000 };

void sheaf_index_init(sheaf_index *index, sheaf_key_map first, const char *name) {
    *index = (sheaf_index){.parts = g_new(sheaf_index_part, 1),
                           .count = 1,
                           .shift = SHEAF_PARTITION_BITS,
                           .name = name};
    *index->parts = (sheaf_index_part){.map = first, .end_partition = SHEAF_PARTITIONS};
}

void sheaf_index_clear(sheaf_index *index) {
    for (size_t i = 0; i < index->count; i++) sheaf_key_map_clear(&index->parts[i].map);
    g_free(index->parts);
}

static bool can_split(const sheaf_index_part *part) {
    return part->map.capacity >= SPLIT_SLOTS && part->end_partition - part->first_partition > 1;
}

static bool split(sheaf_index *index, sheaf_index_part *low, GError **error) {
    uint16_t half = (low->end_partition - low->first_partition) / 2;
    sheaf_index_part high = {.first_partition = low->first_partition + half,
                             .end_partition = low->end_partition};
    if (!sheaf_key_map_split(&low->map, &high.map, (uint64_t)half << (64 - SHEAF_PARTITION_BITS),
                             index->name, error))
        return false;
    low->end_partition = high.first_partition;
    index->parts = g_renew(sheaf_index_part, index->parts, index->count + 1);
    index->parts[index->count++] = high;
    index->shift = MIN(index->shift, g_bit_nth_lsf(half, -1));
    for (size_t i = 0; i < index->count; i++)
        for (int p = index->parts[i].first_partition; p < index->parts[i].end_partition;
             p += 1 << index->shift)
            index->part_of[p >> index->shift] = (uint16_t)i;
    return true;
}

/* A server has only some partitions, and a restore fills them in order, so a split may leave all
 * the keys on one side. That side is then split again. */
sheaf_key_map *sheaf_index_reserve(sheaf_index *index, uint64_t hash, GError **error) {
    uint32_t partition = sheaf_partition_of(hash);
    sheaf_key_map *map = sheaf_index_map(index, hash);
    bool waits =
        index->grown && map->capacity >= SPLIT_SLOTS / 2 && map->used < map->capacity / 20 * 17;
    if (!sheaf_key_map_is_full(map) || waits) return map;
    index->grown = true;
    uint32_t keys = map->used;
    if (!can_split(sheaf_index_part_at(index, partition)))
        return sheaf_key_map_resize(map, MAX(sheaf_key_map_grown(map), FIRST_SLOTS), index->name,
                                    error)
                   ? map
                   : NULL;
    while (map->used == keys && can_split(sheaf_index_part_at(index, partition))) {
        if (!split(index, sheaf_index_part_at(index, partition), error)) return NULL;
        map = sheaf_index_map(index, hash);
    }
    return map;
}

/* Without the memory for a smaller one, the part stays as it is. */
void sheaf_index_shrink(sheaf_index *index, sheaf_key_map *map) {
    if (map->capacity > 2 * FIRST_SLOTS && map->used < map->capacity / 5)
        sheaf_key_map_resize(map, MAX(2 * map->used, FIRST_SLOTS), index->name, NULL);
}
