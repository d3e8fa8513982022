/* Counter-based randomness: a draw is a function of its coordinates, never of earlier draws, so
 * it is the same in whichever process makes it. */
#pragma once

#include <stdint.h>

#include "base/portable.h"

/* A bijection on 64 bits with full avalanche (the SplitMix64 constants). */
SHEAF_PORTABLE uint64_t sheaf_mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31);
}

/* Draw number `index` of the stream `seed`. */
SHEAF_PORTABLE uint64_t sheaf_draw(uint64_t seed, uint64_t index) {
    return sheaf_mix(seed + (index + 1) * 0x9e3779b97f4a7c15U);
}

/* Maps random bits to [0, 1). */
SHEAF_PORTABLE float sheaf_unit(uint64_t bits) {
    return (float)(bits >> 40) * 0x1p-24F;
}

/* Maps random bits to [0, n). */
SHEAF_PORTABLE uint32_t sheaf_below(uint32_t bits, uint32_t n) {
    return (uint32_t)(((uint64_t)bits * n) >> 32);
}
