/*
 * Part of <weir/device.cuh>, and not for direct use.
 *
 * A superaccumulator holds a sum of doubles exactly, as a fixed-point number in units of the
 * smallest subnormal. Each 32-bit digit has a signed 64-bit word, so adding needs no carry, and the
 * sum of two accumulators is the sum of their words. For CPUs and kernels.
 */
#ifndef WEIR_DETAIL_ACCUMULATOR_H
#define WEIR_DETAIL_ACCUMULATOR_H

#include <string.h>

/* The words after the digits count. A NaN counts as both infinities. */
enum {
    WEIR_DIGITS = 67, /* the last one takes the carries of 2^64 terms */
    WEIR_PLUS_INFINITIES = WEIR_DIGITS,
    WEIR_MINUS_INFINITIES,
    WEIR_NOT_MINUS_ZERO, /* 0 while every term has been -0 */
    WEIR_RANKS_WITH_TERMS,
    WEIR_RANKS_SUMMED,
    WEIR_ACCUMULATOR_WORDS
};

typedef struct {
    uint64_t words[WEIR_ACCUMULATOR_WORDS];
} weir_accumulator_t;

/* What a rank's accumulator begins with. */
WEIR_SHARED_CODE uint64_t weir_dot_first_word(unsigned word, uint64_t count)
{
    return word == WEIR_RANKS_SUMMED || (word == WEIR_RANKS_WITH_TERMS && count);
}

/* A word would overflow after 2^31 terms with no weir_accumulator_carried. */
enum { WEIR_MOST_TERMS_A_CARRY = 1 << 28 };

#define WEIR_SIGN_BIT (1ULL << 63)
#define WEIR_INFINITY_BITS (0x7ffULL << 52)

WEIR_SHARED_CODE uint64_t weir_double_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

WEIR_SHARED_CODE double weir_bits_double(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Adds a term to an accumulator whose words lie `stride` apart, in the block's shared memory. */
WEIR_SHARED_CODE void weir_accumulator_add(uint64_t *words, size_t stride, double term)
{
    const uint64_t bits = weir_double_bits(term);
    const uint64_t magnitude = bits & ~WEIR_SIGN_BIT;
    const bool is_negative = bits != magnitude;
    if (bits != WEIR_SIGN_BIT)
        weir_block_add(&words[WEIR_NOT_MINUS_ZERO * stride], 1);
    if (magnitude >= WEIR_INFINITY_BITS) {
        const bool is_nan = magnitude > WEIR_INFINITY_BITS;
        weir_block_add(&words[WEIR_PLUS_INFINITIES * stride], is_nan || !is_negative);
        weir_block_add(&words[WEIR_MINUS_INFINITIES * stride], is_nan || is_negative);
        return;
    }
    const uint64_t exponent = magnitude >> 52;
    const uint64_t place = exponent ? exponent - 1 : 0; /* of the significand's lowest bit */
    const uint64_t significand = magnitude - (place << 52);
    const uint64_t upper = significand >> (32 - place % 32);
    const uint64_t digits[] = {(uint32_t)(significand << place % 32), (uint32_t)upper, upper >> 32};
    WEIR_UNROLL
    for (unsigned i = 0; i < 3; i++)
        weir_block_add(&words[(place / 32 + i) * stride], is_negative ? -digits[i] : digits[i]);
}

/* A word, once each digit has passed its carry to the next. The digits are then below 2^33. */
WEIR_SHARED_CODE uint64_t weir_accumulator_carried(const weir_accumulator_t *sum, unsigned word)
{
    const uint64_t own = word < WEIR_DIGITS - 1 ? (uint32_t)sum->words[word] : sum->words[word];
    return word && word < WEIR_DIGITS ? own + (uint64_t)((int64_t)sum->words[word - 1] >> 32) : own;
}

/* The leading digits of a magnitude. */
typedef struct {
    unsigned index; /* of the first digit, which is not 0 unless all are */
    uint32_t first;
    uint64_t next_two;
    bool has_more;
} weir_leading_t;

WEIR_SHARED_CODE weir_leading_t weir_accumulator_leading(const weir_accumulator_t *sum,
                                                         unsigned begin, unsigned end,
                                                         bool is_negative)
{
    weir_leading_t leading = {0, 0, 0, false};
    weir_leading_t now = leading;
    int64_t carry = 0;
    for (now.index = begin; now.index < end || carry; now.index++) {
        const int64_t word = now.index < end ? (int64_t)sum->words[now.index] : 0;
        carry += is_negative ? -word : word;
        now.has_more |= (uint32_t)now.next_two != 0;
        now.next_two = now.next_two >> 32 | (uint64_t)now.first << 32;
        now.first = (uint32_t)carry;
        carry >>= 32;
        if (now.first)
            leading = now;
    }
    return leading;
}

/* The bits of the nearest double, or of the even one of two. */
WEIR_SHARED_CODE uint64_t weir_round_leading(weir_leading_t leading)
{
    const unsigned zeros = weir_leading_zeros(leading.first);
    const unsigned place = 32 * leading.index + 31 - zeros; /* of the highest bit */
    const uint64_t top = (uint64_t)leading.first << (32 + zeros) | leading.next_two >> (32 - zeros);
    if (place <= 52)
        return top >> (63 - place);
    const bool is_inexact = leading.has_more || (uint32_t)(leading.next_two << zeros);
    const uint64_t significand = top >> 11;
    const uint64_t rest = (top & 0x7ff) | is_inexact;
    const uint64_t bits =
        ((uint64_t)(place - 52) << 52) + significand + (rest + significand % 2 > 0x400);
    return bits < WEIR_INFINITY_BITS ? bits : WEIR_INFINITY_BITS;
}

/* The bits of the sum as a double. All digits but those from `begin` up to `end` are 0. */
WEIR_SHARED_CODE uint64_t weir_accumulator_round(const weir_accumulator_t *sum, unsigned begin,
                                                 unsigned end)
{
    const uint64_t *words = sum->words;
    if (words[WEIR_PLUS_INFINITIES])
        return WEIR_INFINITY_BITS | (words[WEIR_MINUS_INFINITIES] ? 1ULL << 51 : 0);
    if (words[WEIR_MINUS_INFINITIES])
        return WEIR_INFINITY_BITS | WEIR_SIGN_BIT;
    if (!words[WEIR_NOT_MINUS_ZERO])
        return words[WEIR_RANKS_WITH_TERMS] ? WEIR_SIGN_BIT : 0;
    int64_t carry = 0;
    for (unsigned i = begin; i < end; i++)
        carry = (carry + (int64_t)words[i]) >> 32;
    const weir_leading_t leading = weir_accumulator_leading(sum, begin, end, carry < 0);
    return leading.first ? weir_round_leading(leading) | (carry < 0 ? WEIR_SIGN_BIT : 0) : 0;
}

#endif
