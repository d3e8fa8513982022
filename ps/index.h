/* A table's map from key to value, in parts that grow one at a time, so that growth neither stalls
 * a step nor doubles memory. A part has the keys of a range of partitions. The index starts as one,
 * and a part that is large enough for its halves to fill huge pages splits in the middle. */
#pragma once

#include "base/key_map.h"
#include "graph/exec/partitions.h"

typedef struct {
    sheaf_key_map map; /* without slots until it is used */
    uint16_t first_partition, end_partition;
} sheaf_index_part;

typedef struct {
    sheaf_index_part *parts;
    size_t count;
    /* The part of partition p is number part_of[p >> shift]. */
    int shift;
    uint16_t part_of[SHEAF_PARTITIONS];
    bool grown; /* some part has grown in this step */
    const char *name;
} sheaf_index;

/* `first` has no slots, and says what kind of map each part is. */
void sheaf_index_init(sheaf_index *index, sheaf_key_map first, const char *name);
void sheaf_index_clear(sheaf_index *index);

/* Parts move when the index grows. */
static inline sheaf_index_part *sheaf_index_part_at(const sheaf_index *index, uint32_t partition) {
    return &index->parts[index->part_of[partition >> index->shift]];
}

static inline sheaf_key_map *sheaf_index_map(const sheaf_index *index, uint64_t hash) {
    return &sheaf_index_part_at(index, sheaf_partition_of(hash))->map;
}

/* Parts fill at the same rate, so one grows in a step, and the others wait unless they are nearly
 * full. */
static inline void sheaf_index_end_step(sheaf_index *index) {
    index->grown = false;
}

/* Makes room for one more key with that hash, and gives its part's map. */
sheaf_key_map *sheaf_index_reserve(sheaf_index *index, uint64_t hash, GError **error);

/* Gives back the memory of a part that is mostly empty. */
void sheaf_index_shrink(sheaf_index *index, sheaf_key_map *map);
