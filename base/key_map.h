/* A map from any 64-bit key to a 32-bit value other than 0, with linear probing. A caller hashes a
 * key once, with sheaf_mix, and can start loading many slots before it reads one. */
#pragma once

#include "base/error.h"
#include "base/prefetch.h"
#include "base/random.h"

typedef struct __attribute__((packed, aligned(4))) {
    uint64_t key;
    uint32_t value; /* 0 in an empty slot, so that no key is reserved */
} sheaf_key_slot;

/* Starts zeroed but for `stamped` and `crowded`, and needs a resize before its first probe. */
typedef struct {
    sheaf_key_slot *slots;
    uint32_t *stamps; /* if `stamped`, a second value for each slot */
    uint32_t capacity, used;
    bool stamped;
    bool crowded; /* it gives up some speed to stay between 68% and 85% occupied */
} sheaf_key_map;

/* `name` says what the map holds, for the message if memory runs out. */
bool sheaf_key_map_resize(sheaf_key_map *map, uint32_t capacity, const char *name, GError **error);
/* Moves the keys whose hash has `bit` to `other`, which has no slots yet, and leaves room in both.
 */
bool sheaf_key_map_split(sheaf_key_map *map, sheaf_key_map *other, uint64_t bit, const char *name,
                         GError **error);
void sheaf_key_map_clear(sheaf_key_map *map);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sheaf_key_map, sheaf_key_map_clear)
/* Empties `slot`. Other keys may move, so earlier probes are void. */
void sheaf_key_map_remove(sheaf_key_map *map, sheaf_key_slot *slot);

/* A map that grows by half whenever it is full stays between 47% and 70% occupied. */
static inline bool sheaf_key_map_is_full(const sheaf_key_map *map) {
    return map->used >= (map->crowded ? map->capacity / 20 * 17 : map->capacity / 10 * 7);
}

/* The capacity that a full map should get next. */
static inline uint32_t sheaf_key_map_grown(const sheaf_key_map *map) {
    return map->capacity + map->capacity / (map->crowded ? 4 : 2);
}

static inline size_t sheaf_key_map_bytes(const sheaf_key_map *map) {
    return map->capacity * (sizeof *map->slots + map->stamped * sizeof *map->stamps);
}

static inline uint32_t sheaf_key_map_home(const sheaf_key_map *map, uint64_t hash) {
    return sheaf_below((uint32_t)hash, map->capacity);
}

static inline void sheaf_key_map_prefetch(const sheaf_key_map *map, uint64_t hash) {
    const char *home = (const char *)&map->slots[sheaf_key_map_home(map, hash)];
    sheaf_prefetch(home);
    sheaf_prefetch(home + 3 * sizeof *map->slots);
    if (map->stamped) sheaf_prefetch(&map->stamps[sheaf_key_map_home(map, hash)]);
}

/* The slot that holds `key`, or the empty one where it would go. */
static inline sheaf_key_slot *sheaf_key_map_probe(const sheaf_key_map *map, uint64_t key,
                                                  uint64_t hash) {
    uint32_t at = sheaf_key_map_home(map, hash);
    while (map->slots[at].value && map->slots[at].key != key)
        at = at + 1 == map->capacity ? 0 : at + 1;
    return &map->slots[at];
}

/* The map may have no slots yet. */
static inline bool sheaf_key_map_has(const sheaf_key_map *map, uint64_t key) {
    return map->slots && sheaf_key_map_probe(map, key, sheaf_mix(key))->value;
}

static inline uint32_t *sheaf_key_map_stamp(const sheaf_key_map *map, const sheaf_key_slot *slot) {
    return &map->stamps[slot - map->slots];
}
