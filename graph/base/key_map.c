#include "graph/base/key_map.h"

#include "graph/base/pages.h"

static size_t bytes_of(const sheaf_key_map *map) {
    return map->capacity * (sizeof *map->slots + map->stamped * sizeof *map->stamps);
}

static void copy_slot(const sheaf_key_map *to, sheaf_key_slot *slot, const sheaf_key_map *from,
                      const sheaf_key_slot *source) {
    *slot = *source;
    if (to->stamped) *sheaf_key_map_stamp(to, slot) = *sheaf_key_map_stamp(from, source);
}

bool sheaf_key_map_resize(sheaf_key_map *map, uint32_t capacity, const char *name, GError **error) {
    sheaf_key_map new = {NULL, NULL, capacity, map->used, map->stamped};
    new.slots = sheaf_pages_new(bytes_of(&new), name, error);
    if (!new.slots) return false;
    new.stamps = (uint32_t *)(void *)(new.slots + capacity);
    for (const sheaf_key_slot *s = map->slots; s && s < map->slots + map->capacity; s++)
        if (s->value) copy_slot(&new, sheaf_key_map_probe(&new, s->key, sheaf_mix(s->key)), map, s);
    sheaf_key_map_clear(map);
    *map = new;
    return true;
}

void sheaf_key_map_clear(sheaf_key_map *map) {
    sheaf_pages_free(map->slots, bytes_of(map));
    *map = (sheaf_key_map){.stamped = map->stamped};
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
