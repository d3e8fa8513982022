#include "base/key_map.h"

#include "base/pages.h"

/* Has no slots yet. */
static sheaf_key_map map_like(const sheaf_key_map *map, uint32_t capacity) {
    return (sheaf_key_map){.capacity = capacity, .stamped = map->stamped, .crowded = map->crowded};
}

static void copy_slot(const sheaf_key_map *to, sheaf_key_slot *slot, const sheaf_key_map *from,
                      const sheaf_key_slot *source) {
    *slot = *source;
    if (to->stamped) *sheaf_key_map_stamp(to, slot) = *sheaf_key_map_stamp(from, source);
}

static bool allocate(sheaf_key_map *map, const char *name, GError **error) {
    map->slots = sheaf_pages_new(sheaf_key_map_bytes(map), name, error);
    if (map->slots) map->stamps = (uint32_t *)(void *)(map->slots + map->capacity);
    return map->slots != NULL;
}

/* Empties `map` into halves[0], but for the keys whose hash has `bit`. The slots in use are picked
 * out first, since a branch could not be predicted. */
static void deal(sheaf_key_map *map, sheaf_key_map *halves, uint64_t bit) {
    enum { BLOCK = 256 };
    const sheaf_key_slot *in_use[BLOCK];
    for (size_t first = 0; first < map->capacity; first += BLOCK) {
        size_t count = 0;
        for (size_t at = first; at < MIN(first + BLOCK, map->capacity); at++) {
            in_use[count] = &map->slots[at];
            count += map->slots[at].value != 0;
        }
        for (size_t i = 0; i < count; i++) {
            uint64_t hash = sheaf_mix(in_use[i]->key);
            sheaf_key_map *to = &halves[(hash & bit) != 0];
            copy_slot(to, sheaf_key_map_probe(to, in_use[i]->key, hash), map, in_use[i]);
            to->used++;
        }
    }
    sheaf_key_map_clear(map);
}

bool sheaf_key_map_resize(sheaf_key_map *map, uint32_t capacity, const char *name, GError **error) {
    sheaf_key_map new = map_like(map, capacity);
    if (!allocate(&new, name, error)) return false;
    deal(map, &new, 0);
    *map = new;
    return true;
}

/* Each ends up half full, or three quarters if crowded, however the keys fall. */
bool sheaf_key_map_split(sheaf_key_map *map, sheaf_key_map *other, uint64_t bit, const char *name,
                         GError **error) {
    uint32_t counts[2] = {0};
    for (const sheaf_key_slot *s = map->slots; s < map->slots + map->capacity; s++)
        counts[(sheaf_mix(s->key) & bit) != 0] += s->value != 0;
    sheaf_key_map halves[2];
    for (int i = 0; i < 2; i++)
        halves[i] = map_like(map, counts[i] + counts[i] / (map->crowded ? 3 : 1) + 100);
    if (!allocate(&halves[0], name, error) || !allocate(&halves[1], name, error)) {
        sheaf_key_map_clear(&halves[0]);
        return false;
    }
    deal(map, halves, bit);
    *map = halves[0];
    *other = halves[1];
    return true;
}

void sheaf_key_map_clear(sheaf_key_map *map) {
    sheaf_pages_free(map->slots, sheaf_key_map_bytes(map));
    *map = map_like(map, 0);
}

static uint32_t distance(const sheaf_key_map *map, uint32_t from, uint32_t to) {
    return to >= from ? to - from : to + map->capacity - from;
}

/* Each later key of the run moves into the gap unless that would put it before its home. */
void sheaf_key_map_remove(sheaf_key_map *map, sheaf_key_slot *slot) {
    uint32_t gap = (uint32_t)(slot - map->slots);
    for (uint32_t at = gap;;) {
        at = at + 1 == map->capacity ? 0 : at + 1;
        if (!map->slots[at].value) break;
        uint32_t home = sheaf_key_map_home(map, sheaf_mix(map->slots[at].key));
        if (distance(map, home, at) < distance(map, gap, at)) continue;
        copy_slot(map, &map->slots[gap], map, &map->slots[at]);
        gap = at;
    }
    map->slots[gap].value = 0;
    map->used--;
}
