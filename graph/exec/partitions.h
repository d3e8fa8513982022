/* Keys hash to a fixed number of partitions, and each partition belongs to one server. A checkpoint
 * groups rows by partition, so the number and the hash are part of its format. */
#pragma once

#include <stdint.h>

enum { SHEAF_PARTITION_BITS = 12, SHEAF_PARTITIONS = 1 << SHEAF_PARTITION_BITS };

/* `hash` is sheaf_mix of a key. Keys in the order of their hashes are in order of partition. */
static inline uint32_t sheaf_partition_of(uint64_t hash) {
    return (uint32_t)(hash >> (64 - SHEAF_PARTITION_BITS));
}

/* For each partition, which of `servers` owns it; 0 stands for one. Their shares differ by one
 * partition at most, and one more server takes its share from the others and moves nothing else.
 * The result lasts as long as the process. */
const uint16_t *sheaf_partition_owners(int servers);
