#include "ps/index.h"

enum { FIRST_SLOTS = 1024, SPLIT_SLOTS = 400000 };

void sheaf_index_init(sheaf_index *index, bool stamped, const char *name) {
    *index = (sheaf_index){.name = name};
    for (int i = 0; i < SHEAF_INDEX_PARTS; i++) index->parts[i].stamped = stamped;
}

void sheaf_index_clear(sheaf_index *index) {
    for (int i = 0; i < SHEAF_INDEX_PARTS; i++) sheaf_key_map_clear(&index->parts[i]);
}

static bool split(sheaf_index *index, size_t low, GError **error) {
    size_t step = (size_t)1 << index->bits[low];
    size_t high = low + step;
    if (!sheaf_key_map_split(&index->parts[low], &index->parts[high], (uint64_t)step << 32,
                             index->name, error))
        return false;
    index->bits[high] = ++index->bits[low];
    for (size_t i = high; i < SHEAF_INDEX_PARTS; i += 2 * step) index->part_of[i] = (uint8_t)high;
    return true;
}

sheaf_key_map *sheaf_index_reserve(sheaf_index *index, uint64_t hash, GError **error) {
    sheaf_key_map *part = sheaf_index_part(index, hash);
    size_t number = (size_t)(part - index->parts);
    bool waits =
        index->grown && part->capacity >= SPLIT_SLOTS / 2 && part->used < part->capacity / 20 * 17;
    if (!sheaf_key_map_is_full(part) || waits) return part;
    index->grown = true;
    bool splits = part->capacity >= SPLIT_SLOTS && 1 << index->bits[number] < SHEAF_INDEX_PARTS;
    bool done =
        splits ? split(index, number, error)
               : sheaf_key_map_resize(part, MAX(part->capacity + part->capacity / 2, FIRST_SLOTS),
                                      index->name, error);
    return done ? sheaf_index_part(index, hash) : NULL;
}

/* Without the memory for a smaller one, the part stays as it is. */
void sheaf_index_shrink(sheaf_index *index, sheaf_key_map *part) {
    if (part->capacity > 2 * FIRST_SLOTS && part->used < part->capacity / 5)
        sheaf_key_map_resize(part, MAX(2 * part->used, FIRST_SLOTS), index->name, NULL);
}
