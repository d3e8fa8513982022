/* Starts loading a cache line that will soon be used. */
#pragma once

/* GCC takes a function that only prefetches for one without effect, and drops calls to it. The
 * empty statement is an effect. */
static inline void sheaf_prefetch(const void *address) {
    __builtin_prefetch(address);
    __asm__ volatile("");
}
