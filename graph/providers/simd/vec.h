/* One vector of floats, in AVX-512 or AVX2. Each *.simd.c file is compiled once for each, and
 * SHEAF_SIMD gives its exports the matching suffix.
 *
 * Arithmetic uses C's operators. A loop's last, partial vector goes through the same operations
 * under a mask, so an element's result never depends on where a tensor was sliced. */
#pragma once

#include <immintrin.h>
#include <stddef.h>
#include <stdint.h>

#define VEC_INLINE static inline __attribute__((always_inline))

#ifdef __AVX512F__

#define SHEAF_SIMD(name) name##_avx512
#define VEC_OP(name) _mm512_##name##_ps
enum { LANES = 16 };
typedef __m512 vec;

/* Nine floats are a usual row: eight and a weight. A masked access would touch the next line. */
VEC_INLINE vec vec_load_part(const float *from, size_t n) {
    if (__builtin_constant_p(n) && n == 9)
        return _mm512_insertf32x4(_mm512_zextps256_ps512(_mm256_loadu_ps(from)),
                                  _mm_load_ss(from + 8), 2);
    return _mm512_maskz_loadu_ps((__mmask16)((1U << n) - 1), from);
}

VEC_INLINE void vec_store_part(float *to, size_t n, vec v) {
    if (__builtin_constant_p(n) && n == 9) {
        _mm256_storeu_ps(to, _mm512_castps512_ps256(v));
        to[8] = v[8];
    } else {
        _mm512_mask_storeu_ps(to, (__mmask16)((1U << n) - 1), v);
    }
}

/* a > b ? yes : no */
VEC_INLINE vec vec_if_greater(vec a, vec b, vec yes, vec no) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_GT_OQ), no, yes);
}

VEC_INLINE float vec_total(vec v) {
    return _mm512_reduce_add_ps(v);
}

VEC_INLINE float vec_greatest(vec v) {
    return _mm512_reduce_max_ps(v);
}

VEC_INLINE vec vec_widen(__m256 half) {
    return _mm512_zextps256_ps512(half);
}

VEC_INLINE __m256 vec_narrow(vec v) {
    return _mm512_castps512_ps256(v);
}

#else

#define SHEAF_SIMD(name) name##_avx2
#define VEC_OP(name) _mm256_##name##_ps
enum { LANES = 8 };
typedef __m256 vec;

VEC_INLINE __m256i vec_mask(size_t n) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)n), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

VEC_INLINE vec vec_load_part(const float *from, size_t n) {
    return _mm256_maskload_ps(from, vec_mask(n));
}

/* In pieces, since AVX2's masked store takes AMD's CPUs dozens of cycles. */
VEC_INLINE void vec_store_part(float *to, size_t n, vec v) {
    __m128 rest = _mm256_castps256_ps128(v);
    if (n == LANES) _mm256_storeu_ps(to, v);
    if (n & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(v, 1);
    }
    if (n & 2) {
        _mm_storeu_si64(to + (n & 4), _mm_castps_si128(rest));
        rest = _mm_movehl_ps(rest, rest);
    }
    if (n & 1) _mm_store_ss(to + (n & 6), rest);
}

VEC_INLINE vec vec_if_greater(vec a, vec b, vec yes, vec no) {
    return _mm256_blendv_ps(no, yes, _mm256_cmp_ps(a, b, _CMP_GT_OQ));
}

VEC_INLINE float vec_total(vec v) {
    __m128 four = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

VEC_INLINE float vec_greatest(vec v) {
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_max_ss(two, _mm_movehdup_ps(two))[0];
}

VEC_INLINE vec vec_widen(__m256 half) {
    return half;
}

VEC_INLINE __m256 vec_narrow(vec v) {
    return v;
}

#endif

#define vec_of VEC_OP(set1)
#define vec_fma VEC_OP(fmadd)
#define vec_sqrt VEC_OP(sqrt)
/* Each gives its second argument if either is NaN. */
#define vec_max VEC_OP(max)
#define vec_min VEC_OP(min)

/* The first `n` lanes, 1 <= n <= LANES; the rest load as 0. Where `n` is a constant that an
 * unmasked access can serve, it does: masked stores are not forwarded to later loads. */
VEC_INLINE vec vec_load(const float *from, size_t n) {
    if (__builtin_constant_p(n) && n == LANES) return VEC_OP(loadu)(from);
    if (__builtin_constant_p(n) && n == 8) return vec_widen(_mm256_loadu_ps(from));
    if (__builtin_constant_p(n) && n == 1) return (vec){*from};
    return vec_load_part(from, n);
}

VEC_INLINE void vec_store(float *to, size_t n, vec v) {
    if (__builtin_constant_p(n) && n == LANES)
        VEC_OP(storeu)(to, v);
    else if (__builtin_constant_p(n) && n == 8)
        _mm256_storeu_ps(to, vec_narrow(v));
    else if (__builtin_constant_p(n) && n == 1)
        *to = v[0];
    else
        vec_store_part(to, n, v);
}

/* Runs the statements for each vector of `count` floats, with its offset `i` and length `n`. */
#define VEC_LOOP(count, ...)                                                                       \
    do {                                                                                           \
        size_t i = 0;                                                                              \
        for (; i + LANES <= (count); i += LANES) {                                                 \
            const size_t n = LANES;                                                                \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        if (i < (count)) {                                                                         \
            const size_t n = (count)-i;                                                            \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

/* Calls function(..., width) with the usual widths of table rows as constants. */
#define VEC_BY_WIDTH(width, function, ...)                                                         \
    ((width) == 1    ? function(__VA_ARGS__, 1)                                                    \
     : (width) == 8  ? function(__VA_ARGS__, 8)                                                    \
     : (width) == 9  ? function(__VA_ARGS__, 9)                                                    \
     : (width) == 17 ? function(__VA_ARGS__, 17)                                                   \
     : (width) == 16 ? function(__VA_ARGS__, 16)                                                   \
                     : function(__VA_ARGS__, width))

VEC_INLINE void vec_copy(float *to, const float *from, size_t count) {
    VEC_LOOP(count, vec_store(to + i, n, vec_load(from + i, n)));
}

VEC_INLINE void vec_accumulate(float *to, const float *from, size_t count) {
    VEC_LOOP(count, vec_store(to + i, n, vec_load(to + i, n) + vec_load(from + i, n)));
}

VEC_INLINE vec vec_relu(vec x) {
    return vec_max(vec_of(0), x);
}

/* Each 128-bit half transposes a 4x4 block, and the loads put the blocks where they belong. */
VEC_INLINE void vec_transpose_8x8(float *to, size_t to_pitch, const float *from,
                                  size_t from_pitch) {
    for (size_t half = 0; half < 8; half += 4, to += 4 * to_pitch) {
        __m256 r[4];
        for (size_t i = 0; i < 4; i++)
            r[i] = _mm256_loadu2_m128(from + (i + 4) * from_pitch + half,
                                      from + i * from_pitch + half);
        __m256 low[] = {_mm256_unpacklo_ps(r[0], r[1]), _mm256_unpacklo_ps(r[2], r[3])};
        __m256 high[] = {_mm256_unpackhi_ps(r[0], r[1]), _mm256_unpackhi_ps(r[2], r[3])};
        _mm256_storeu_ps(to, _mm256_shuffle_ps(low[0], low[1], 0x44));
        _mm256_storeu_ps(to + to_pitch, _mm256_shuffle_ps(low[0], low[1], 0xee));
        _mm256_storeu_ps(to + 2 * to_pitch, _mm256_shuffle_ps(high[0], high[1], 0x44));
        _mm256_storeu_ps(to + 3 * to_pitch, _mm256_shuffle_ps(high[0], high[1], 0xee));
    }
}

/* to[c][r] = from[r][c]. At a ragged edge the last block overlaps the one before. */
static inline void vec_transpose(float *to, size_t to_pitch, const float *from, size_t from_pitch,
                                 size_t rows, size_t columns) {
    if (rows < 8 || columns < 8) {
        for (size_t r = 0; r < rows; r++)
            for (size_t c = 0; c < columns; c++) to[c * to_pitch + r] = from[r * from_pitch + c];
        return;
    }
    for (size_t down = 0; down < rows; down += 8)
        for (size_t along = 0; along < columns; along += 8) {
            size_t r = down + 8 <= rows ? down : rows - 8;
            size_t c = along + 8 <= columns ? along : columns - 8;
            vec_transpose_8x8(to + c * to_pitch + r, to_pitch, from + r * from_pitch + c,
                              from_pitch);
        }
}
