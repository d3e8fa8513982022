/* The order of keys by their hashes, which is that of a checkpoint's rows. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Fills `order` with the keys' positions, that of the least hash first. It takes linear time where
 * the hashes are spread evenly over some range, and n log n at worst. */
void sheaf_order_by_hash(const uint64_t *keys, size_t count, uint32_t *order);
