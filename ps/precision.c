#include "ps/precision.h"

#include <string.h>

#include "graph/ir/tensor.h"

void sheaf_row_load(const void *stored, bool is_bf16, size_t floats, float *row) {
    if (is_bf16)
        sheaf_bf16_unpack(stored, floats, row);
    else
        memcpy(row, stored, floats * sizeof *row);
}

void sheaf_row_store(const float *row, size_t floats, bool is_bf16, void *stored) {
    if (is_bf16)
        sheaf_bf16_pack(row, floats, stored);
    else
        memcpy(stored, row, floats * sizeof *row);
}

/* The draw gives a start and an odd stride, so each element's dither is uniform, and the loop needs
 * only additions. */
void sheaf_row_store_stochastic(const float *row, size_t floats, uint64_t draw, uint16_t *stored) {
    uint32_t dither = (uint32_t)draw;
    uint32_t stride = (uint32_t)(draw >> 32) | 1;
    for (size_t i = 0; i < floats; i++, dither += stride) {
        uint32_t bits = 0;
        memcpy(&bits, &row[i], sizeof bits);
        stored[i] = sheaf_bf16_round(bits, dither >> 16);
    }
}
