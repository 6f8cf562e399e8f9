/*
 * Part of <weir/device.cuh>, and not for direct use: the arithmetic of reductions. CPUs and kernels
 * both round each step to the type, so that the same order gives the same bits.
 */
#ifndef WEIR_DETAIL_COMBINE_H
#define WEIR_DETAIL_COMBINE_H

#include <string.h>
#include <weir/weir.h>

WEIR_SHARED_CODE uint32_t weir_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

WEIR_SHARED_CODE float weir_bits_float(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The 16-bit conversions round to nearest even, and have no branch, so that loops vectorise. */

WEIR_SHARED_CODE uint32_t weir_pick(bool first, uint32_t a, uint32_t b)
{
    const uint32_t mask = 0U - first;
    return (a & mask) | (b & ~mask);
}

WEIR_SHARED_CODE float weir_from_bf16(uint16_t half)
{
    return weir_bits_float((uint32_t)half << 16);
}

WEIR_SHARED_CODE uint16_t weir_to_bf16(float value)
{
    const uint32_t bits = weir_float_bits(value);
    const uint32_t rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return (uint16_t)weir_pick((bits & 0x7fffffff) > 0x7f800000, 0x7fff, rounded);
}

/* Multiplying by 2^112 moves the exponent's bias, and normalises a subnormal. */
WEIR_SHARED_CODE float weir_from_f16(uint16_t half)
{
    const uint32_t magnitude = (uint32_t)(half & 0x7fff) << 13;
    const uint32_t finite = weir_float_bits(weir_bits_float(magnitude) * 0x1p112F);
    return weir_bits_float(weir_pick(magnitude >= 0x0f800000, magnitude | 0x7f800000, finite) |
                           (uint32_t)(half & 0x8000) << 16);
}

/* Adding 0.5 leaves a subnormal's rounded bits at the bottom of the mantissa. */
WEIR_SHARED_CODE uint16_t weir_to_f16(float value)
{
    const uint32_t bits = weir_float_bits(value);
    const uint32_t magnitude = bits & 0x7fffffff;
    const uint32_t subnormal = weir_float_bits(weir_bits_float(magnitude) + 0.5F) - 0x3f000000;
    const uint32_t normal = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
    const uint32_t finite = weir_pick(magnitude < 0x38800000, subnormal, normal);
    const uint32_t signed_half =
        weir_pick(magnitude < 0x47800000, finite, 0x7c00) | (bits >> 16 & 0x8000);
    return (uint16_t)weir_pick(magnitude > 0x7f800000, 0x7fff, signed_half);
}

#if defined(__CUDACC__)
#define WEIR_INDEPENDENT_LOOP _Pragma("unroll")
#elif defined(__clang__)
#define WEIR_INDEPENDENT_LOOP _Pragma("clang loop vectorize(assume_safety)")
#else
#define WEIR_INDEPENDENT_LOOP _Pragma("GCC ivdep")
#endif

/* Sets each element of `to` to an expression of x and y. `to` may be `a` or `b`. */
#define WEIR_COMBINE_AS(Type, expression)                                                          \
    do {                                                                                           \
        typedef __attribute__((may_alias)) Type element_t;                                         \
        WEIR_INDEPENDENT_LOOP                                                                      \
        for (uint64_t i = 0; i < bytes / sizeof(element_t); i++) {                                 \
            const element_t x = ((const element_t *)a)[i];                                         \
            const element_t y = ((const element_t *)b)[i];                                         \
            ((element_t *)to)[i] = (element_t)(expression);                                        \
        }                                                                                          \
    } while (0)

/* Sums and products of integers wrap, so their sign does not matter. */
#define WEIR_DEFINE_COMBINE(name, Type, Wrapping, widen, narrow)                                   \
    WEIR_SHARED_CODE void weir_combine_##name(void *to, const void *a, const void *b,              \
                                              uint64_t bytes, unsigned op)                         \
    {                                                                                              \
        if (op == WEIR_SUM)                                                                        \
            WEIR_COMBINE_AS(Type, narrow((Wrapping)widen(x) + (Wrapping)widen(y)));                \
        else if (op == WEIR_PROD)                                                                  \
            WEIR_COMBINE_AS(Type, narrow((Wrapping)widen(x) * (Wrapping)widen(y)));                \
        else if (op == WEIR_MIN)                                                                   \
            WEIR_COMBINE_AS(Type, widen(y) < widen(x) ? y : x);                                    \
        else                                                                                       \
            WEIR_COMBINE_AS(Type, widen(y) > widen(x) ? y : x);                                    \
    }

#define WEIR_AS_IT_IS(value) (value)
#define WEIR_DEFINE_PLAIN_COMBINE(name, Type, Wrapping)                                            \
    WEIR_DEFINE_COMBINE(name, Type, Wrapping, WEIR_AS_IT_IS, WEIR_AS_IT_IS)

WEIR_DEFINE_PLAIN_COMBINE(i8, int8_t, uint32_t)
WEIR_DEFINE_PLAIN_COMBINE(u8, uint8_t, uint32_t)
WEIR_DEFINE_PLAIN_COMBINE(i16, int16_t, uint32_t)
WEIR_DEFINE_PLAIN_COMBINE(u16, uint16_t, uint32_t)
WEIR_DEFINE_PLAIN_COMBINE(i32, int32_t, uint32_t)
WEIR_DEFINE_PLAIN_COMBINE(u32, uint32_t, uint32_t)
WEIR_DEFINE_PLAIN_COMBINE(i64, int64_t, uint64_t)
WEIR_DEFINE_PLAIN_COMBINE(u64, uint64_t, uint64_t)
WEIR_DEFINE_COMBINE(f16, uint16_t, float, weir_from_f16, weir_to_f16)
WEIR_DEFINE_COMBINE(bf16, uint16_t, float, weir_from_bf16, weir_to_bf16)
WEIR_DEFINE_PLAIN_COMBINE(f32, float, float)
WEIR_DEFINE_PLAIN_COMBINE(f64, double, double)

WEIR_SHARED_CODE void weir_combine_bits(void *to, const void *a, const void *b, uint64_t bytes,
                                        unsigned op)
{
    if (op == WEIR_BAND)
        WEIR_COMBINE_AS(uint8_t, x & y);
    else if (op == WEIR_BOR)
        WEIR_COMBINE_AS(uint8_t, x | y);
    else
        WEIR_COMBINE_AS(uint8_t, x ^ y);
}

#define WEIR_COMBINE_CASE(TYPE, name)                                                              \
    case TYPE:                                                                                     \
        weir_combine_##name(to, a, b, bytes, op);                                                  \
        break

WEIR_SHARED_CODE void weir_combine(void *to, const void *a, const void *b, uint64_t bytes,
                                   unsigned type, unsigned op)
{
    switch (op < WEIR_BAND ? (int)type : -1) {
        WEIR_COMBINE_CASE(WEIR_I8, i8);
        WEIR_COMBINE_CASE(WEIR_U8, u8);
        WEIR_COMBINE_CASE(WEIR_I16, i16);
        WEIR_COMBINE_CASE(WEIR_U16, u16);
        WEIR_COMBINE_CASE(WEIR_I32, i32);
        WEIR_COMBINE_CASE(WEIR_U32, u32);
        WEIR_COMBINE_CASE(WEIR_I64, i64);
        WEIR_COMBINE_CASE(WEIR_U64, u64);
        WEIR_COMBINE_CASE(WEIR_F16, f16);
        WEIR_COMBINE_CASE(WEIR_BF16, bf16);
        WEIR_COMBINE_CASE(WEIR_F32, f32);
        WEIR_COMBINE_CASE(WEIR_F64, f64);
    default:
        weir_combine_bits(to, a, b, bytes, op);
        break;
    }
}

#endif
