/* Kernels that copy, map and reduce. Unless a comment says otherwise, a kernel has a thread for
 * each element of its output. */
#pragma once

#include "gpu/kernels/threads.h"

SHEAF_THREAD(fill, fill) {
    a->words[i] = (uint32_t)a->value;
}

/* A thread for each word of the pieces. */
SHEAF_THREAD(copy, copy) {
    int64_t row = i / a->width;
    int64_t column = i % a->width;
    uint32_t *in_whole = a->whole + row * a->pitch + column;
    int piece = 0;
    while (column >= a->widths[piece]) column -= a->widths[piece++];
    uint32_t *in_piece = a->pieces[piece] + row * a->widths[piece] + column;
    *(a->joins ? in_whole : in_piece) = *(a->joins ? in_piece : in_whole);
}

#define FUNCTION_CASE(name, title, inputs, result, grad, floats, integers)                         \
    case SHEAF_FUNCTION_##name:                                                                    \
        return (float)(floats);

SHEAF_PORTABLE float apply(const sheaf_instruction *step, float a, float b, float c) {
    float alpha = step->alpha;
    float beta = step->beta;
    switch (step->function) { // NOLINTNEXTLINE(bugprone-branch-clone)
        SHEAF_FUNCTIONS(FUNCTION_CASE)
    default:
        return NAN;
    }
}

SHEAF_PORTABLE float load(const char *at, int64_t integer_bytes) {
    return integer_bytes == 0   ? *(const float *)at
           : integer_bytes == 1 ? (float)*at
           : integer_bytes == 4 ? (float)*(const int32_t *)at
                                : (float)*(const int64_t *)at;
}

SHEAF_THREAD(map, map) {
    float values[SHEAF_MOST_MAP_INPUTS + SHEAF_LONGEST_PROGRAM];
    for (int input = 0; input < a->inputs; input++) {
        const sheaf_card_operand *in = &a->in[input];
        const char *at = in->data;
        int64_t rest = i;
        for (int64_t axis = a->rank - 1; axis > 0; rest /= a->dims[axis--])
            at += rest % a->dims[axis] * in->strides[axis];
        values[input] = load(at + rest * in->strides[0], in->integer_bytes);
    }
    float y = 0;
    for (int k = 0; k < a->length; k++) {
        const int32_t *x = a->program[k].operands;
        y = apply(&a->program[k], values[x[0]], values[x[1]], values[x[2]]);
        values[SHEAF_MOST_MAP_INPUTS + k] = y;
    }
    if (a->gives_bools)
        ((char *)a->out)[i] = (char)(y != 0);
    else
        ((float *)a->out)[i] = y;
}

SHEAF_PORTABLE int64_t offset_in(const sheaf_card_axes *axes, int64_t number) {
    int64_t offset = 0;
    for (int64_t axis = axes->rank - 1; axis > 0; number /= axes->dims[axis--])
        offset += number % axes->dims[axis] * axes->strides[axis];
    return offset + number * axes->strides[0];
}

/* A NaN wins a maximum and a minimum. */
SHEAF_THREAD(reduce, reduce) {
    const float *x = a->in + offset_in(&a->kept, i % a->kept.count);
    int64_t kind = a->reduction;
    float y = kind == SHEAF_CARD_MAX   ? -INFINITY
              : kind == SHEAF_CARD_MIN ? INFINITY
                                       : (float)(kind == SHEAF_CARD_PRODUCT);
    for (int64_t k = i / a->kept.count; k < a->reduced.count; k += a->chunks) {
        float next = x[offset_in(&a->reduced, k)];
        if (kind == SHEAF_CARD_SUM)
            y += next;
        else if (kind == SHEAF_CARD_PRODUCT)
            y *= next;
        else if ((kind == SHEAF_CARD_MAX ? next > y : next < y) || isnan(next))
            y = next;
    }
    a->out[i] = y * (float)a->factor;
}

/* To the nearest, and ties to the even one. Rounding could carry a NaN into a number. */
SHEAF_THREAD(pack, pack) {
    int64_t column = i % a->pitch;
    uint32_t bits = column < a->columns ? a->in[i / a->pitch * a->columns + column] : 0;
    uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1);
    a->out[i] = (uint16_t)(((bits & 0x7fffffff) > 0x7f800000 ? bits | 0x400000 : rounded) >> 16);
}
