/* Starts loading a cache line that will soon be used. */
#pragma once

#include <stddef.h>

/* GCC takes a function that only prefetches for one without effect, and drops calls to it. The
 * empty statement is an effect. */
static inline void sheaf_prefetch(const void *address) {
    __builtin_prefetch(address);
    __asm__ volatile("");
}

/* The processor loads the rest of a long row by itself. */
static inline void sheaf_row_prefetch(const void *row, size_t bytes) {
    for (size_t at = 0; at < bytes && at < 256; at += 64) sheaf_prefetch((const char *)row + at);
    sheaf_prefetch((const char *)row + bytes - 1);
}
