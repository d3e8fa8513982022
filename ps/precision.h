/* A row is stored as float32, or as bf16, which is the upper half of each float. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline size_t sheaf_stored_bytes(size_t floats, bool is_bf16) {
    return floats * (is_bf16 ? sizeof(uint16_t) : sizeof(float));
}

void sheaf_row_load(const void *stored, bool is_bf16, size_t floats, float *row);
/* It rounds to the nearest, so a row that was loaded is stored as it was. */
void sheaf_row_store(const float *row, size_t floats, bool is_bf16, void *stored);

/* Rounds each float up or down at random, so that on average nothing is lost, and updates too small
 * for bf16 still add up. The outcome is a function of `draw`. */
void sheaf_row_store_stochastic(const float *row, size_t floats, uint64_t draw, uint16_t *stored);
