/* A table's map from key to value, in parts that grow one at a time, so that growth neither stalls
 * a step nor doubles memory. It starts as one part, and a part that is large enough for its halves
 * to fill huge pages splits by the next bit of the hash. */
#pragma once

#include "base/key_map.h"

enum { SHEAF_INDEX_PARTS = 256 };

typedef struct {
    sheaf_key_map parts[SHEAF_INDEX_PARTS]; /* without slots until they are used */
    uint8_t bits[SHEAF_INDEX_PARTS];        /* how many bits of the hash select each part */
    uint8_t part_of[SHEAF_INDEX_PARTS];     /* the part for each value of those bits */
    bool grown;                             /* some part has grown in this step */
    const char *name;
} sheaf_index;

void sheaf_index_init(sheaf_index *index, bool stamped, const char *name);
void sheaf_index_clear(sheaf_index *index);

/* The hash's top bits chose the server, so they are all alike here. This uses the next ones. */
static inline sheaf_key_map *sheaf_index_part(const sheaf_index *index, uint64_t hash) {
    return (sheaf_key_map *)&index->parts[index->part_of[(hash >> 32) % SHEAF_INDEX_PARTS]];
}

/* Parts fill at the same rate, so one grows in a step, and the others wait unless they are nearly
 * full. */
static inline void sheaf_index_end_step(sheaf_index *index) {
    index->grown = false;
}

/* Makes room for one more key with that hash, and gives its part. */
sheaf_key_map *sheaf_index_reserve(sheaf_index *index, uint64_t hash, GError **error);

/* Gives back the memory of a part that is mostly empty. */
void sheaf_index_shrink(sheaf_index *index, sheaf_key_map *part);
