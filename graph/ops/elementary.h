/* The exponential and its kin, on floats. Unlike the C library's they have no branch and no table,
 * so loops over them are vectorised, and a lane gets the bits that a lone float does. Each is
 * within a few units in the last place, but a result below the smallest normal float is 0. */
#pragma once

#include <math.h>
#include <stdint.h>

#include "base/portable.h"

#define SHEAF_ELEMENTARY SHEAF_PORTABLE __attribute__((always_inline))

typedef union {
    float value;
    uint32_t bits;
} sheaf_float_bits;

/* a b + c, in one instruction where the file is compiled for that. */
SHEAF_ELEMENTARY float sheaf_multiply_add(float a, float b, float c) {
#ifdef __FMA__
    return __builtin_fmaf(a, b, c);
#else
    return a * b + c;
#endif
}

/* The coefficients start with that of the highest power. */
#define SHEAF_POLYNOMIAL(x, ...)                                                                   \
    ({                                                                                             \
        const float coefficients[] = {__VA_ARGS__};                                                \
        sheaf_polynomial(x, coefficients, sizeof coefficients / sizeof(float));                    \
    })

SHEAF_ELEMENTARY float sheaf_polynomial(float x, const float *coefficients, unsigned count) {
    float y = *coefficients;
#ifndef __CUDACC__
#pragma GCC unroll 16
#endif
    for (unsigned i = 1; i < count; i++) y = sheaf_multiply_add(y, x, coefficients[i]);
    return y;
}

#define SHEAF_LN2_HIGH 0x1.62ep-1F /* short, so that its multiples are exact */
#define SHEAF_LN2_LOW 0x1.0bfbe8p-15F

/* e^x = 2^n (1 + rest). `exponent` is n in the place that a float has its own. */
typedef struct {
    uint32_t exponent;
    float rest;
} sheaf_power_of_e;

SHEAF_ELEMENTARY sheaf_power_of_e sheaf_split_exp(float x) {
    const float rounder = 0x1.8p23F; /* a sum with it has no fraction, and n in its lowest bits */
    sheaf_float_bits sum = {sheaf_multiply_add(x, (float)M_LOG2E, rounder)};
    float n = sum.value - rounder;
    float r = sheaf_multiply_add(n, -SHEAF_LN2_LOW, sheaf_multiply_add(n, -SHEAF_LN2_HIGH, x));
    float terms =
        SHEAF_POLYNOMIAL(r, 1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F);
    return (sheaf_power_of_e){.exponent = sum.bits << 23,
                              .rest = sheaf_multiply_add(r * r, terms, r)};
}

SHEAF_ELEMENTARY float sheaf_exp(float x) {
    sheaf_power_of_e power = sheaf_split_exp(x);
    sheaf_float_bits y = {1 + power.rest};
    y.bits += power.exponent;
    float in_range = x < 88.72283F ? y.value : x * INFINITY; /* which keeps a NaN */
    return x < -87.33F ? 0 : in_range;
}

/* For |x| up to 80. */
SHEAF_ELEMENTARY float sheaf_expm1_of_moderate(float x) {
    sheaf_power_of_e power = sheaf_split_exp(x);
    sheaf_float_bits scale = {1};
    scale.bits += power.exponent;
    return scale.value * power.rest + (scale.value - 1);
}

/* For x up to 0. */
SHEAF_ELEMENTARY float sheaf_expm1(float x) {
    float y = sheaf_expm1_of_moderate(x);
    return x < -20 ? -1 : y;
}

SHEAF_ELEMENTARY float sheaf_sigmoid(float x) {
    return 1 / (1 + sheaf_exp(-x));
}

SHEAF_ELEMENTARY float sheaf_tanh(float x) {
    float grown = sheaf_expm1_of_moderate(2 * fabsf(x));
    float y = grown / (grown + 2);
    return copysignf(fabsf(x) > 10 ? 1 : y, x);
}

/* log((1 + s) / (1 - s)), for |s| up to 1/3. */
SHEAF_ELEMENTARY float sheaf_log_of_ratio(float s) {
    float q = s * s;
    float terms = SHEAF_POLYNOMIAL(q, 2.0F / 15, 2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5,
                                   2.0F / 3);
    return sheaf_multiply_add(s * q, terms, 2 * s);
}

SHEAF_ELEMENTARY float sheaf_log(float x) {
    const sheaf_float_bits least = {(float)M_SQRT1_2}; /* of the mantissas, which end at twice it */
    float boost = x < 0x1p-126F ? 23 : 0;
    sheaf_float_bits m = {x * (x < 0x1p-126F ? 0x1p23F : 1)};
    int32_t exponent = (int32_t)(m.bits - least.bits) >> 23;
    m.bits -= (uint32_t)exponent << 23;
    float n = (float)exponent - boost;
    float y = n * SHEAF_LN2_HIGH +
              (n * SHEAF_LN2_LOW + sheaf_log_of_ratio((m.value - 1) / (m.value + 1)));
    y = x < INFINITY ? y : x;
    y = x == 0 ? -INFINITY : y;
    return x < 0 ? NAN : y;
}

SHEAF_ELEMENTARY float sheaf_softplus(float x) {
    float small = sheaf_exp(-fabsf(x));
    return (x > 0 ? x : 0) + sheaf_log_of_ratio(small / (2 + small));
}

/* erfc(z) e^(z^2) for z >= 0, by a least-squares fit on [0, 9.4] in t = 1 / (1 + 0.4 z). */
SHEAF_ELEMENTARY float sheaf_scaled_erfc(float z) {
    float t = 1 / sheaf_multiply_add(0.4F, z, 1);
    return t * SHEAF_POLYNOMIAL(t, 0.0406845473F, -0.13743788F, 0.0777627751F, 0.0954304934F,
                                0.0743333399F, 0.195828468F, 0.201229453F, 0.226540685F,
                                0.225628167F);
}

SHEAF_ELEMENTARY float sheaf_erf(float x) {
    float q = x * x;
    float terms = SHEAF_POLYNOMIAL(q, 1.0F / 9360, -1.0F / 1320, 1.0F / 216, -1.0F / 42, 1.0F / 10,
                                   -1.0F / 3);
    float near_zero = (float)M_2_SQRTPI * sheaf_multiply_add(x * q, terms, x);
    float further = copysignf(1 - sheaf_exp(-q) * sheaf_scaled_erfc(fabsf(x)), x);
    return q < 0.36F ? near_zero : further;
}

/* The standard normal distribution's share below x, and its density there. */
SHEAF_ELEMENTARY float sheaf_normal_share(float x) {
    float tail = sheaf_exp(x * x * -0.5F) * sheaf_scaled_erfc(fabsf(x) * (float)M_SQRT1_2) * 0.5F;
    return x < 0 ? tail : 1 - tail;
}

SHEAF_ELEMENTARY float sheaf_normal_density(float x) {
    return sheaf_exp(x * x * -0.5F) * (float)(M_2_SQRTPI * M_SQRT1_2 / 2);
}
