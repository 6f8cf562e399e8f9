/* The content of messages. A kernel or the CPU writes and checks it, with this same text. */
#ifndef BENCH_PATTERN_H
#define BENCH_PATTERN_H

#include "gpu/shared_code.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* No byte of PATTERN_BYTES is zero, and no float. Doubles lie between -1 and 1. */
typedef enum { PATTERN_ZEROS, PATTERN_BYTES, PATTERN_FLOATS, PATTERN_DOUBLES } pattern_kind_t;

/* A pattern is an endless row of 8-byte words. This is a stretch of one, and its place. */
typedef struct {
    pattern_kind_t kind;
    uint64_t seed;
    int ranks, weight; /* a float is `ranks` times one number plus `weight` times another */
    size_t first;      /* the byte of the pattern that lies at `start` */
    size_t bytes;
    char *start;
    size_t gap; /* after each word */
} pattern_t;

SHARED_CODE uint64_t pattern_mix(uint64_t word)
{
    word *= 0x9e3779b97f4a7c15;
    return word ^ word >> 32;
}

/* Small and whole, so that every order of adding gives the same sum. */
SHARED_CODE uint64_t pattern_float(const pattern_t *pattern, uint64_t noise)
{
    const float sum = (float)(pattern->ranks * (1 + (int)(noise & 255)) +
                              pattern->weight * (1 + (int)(noise >> 8 & 3)));
    uint32_t bits = 0;
    memcpy(&bits, &sum, sizeof bits);
    return bits;
}

SHARED_CODE double pattern_double(uint64_t seed, size_t index)
{
    return (double)(int64_t)pattern_mix(pattern_mix(seed + index)) * 0x1p-63;
}

SHARED_CODE uint64_t pattern_word(const pattern_t *pattern, size_t index)
{
    if (pattern->kind == PATTERN_DOUBLES) {
        const double value = pattern_double(pattern->seed, index);
        uint64_t bits = 0;
        memcpy(&bits, &value, sizeof bits);
        return bits;
    }
    const uint64_t noise = pattern_mix(pattern->seed + index);
    if (pattern->kind == PATTERN_FLOATS)
        return pattern_float(pattern, noise) | pattern_float(pattern, noise >> 32) << 32;
    return pattern->kind == PATTERN_BYTES ? noise | 0x0101010101010101 : 0;
}

/* The stretch is cut into pieces of 8 bytes. The last may be short, and any after it are empty. */
SHARED_CODE size_t pattern_pieces(const pattern_t *pattern)
{
    return (pattern->bytes + 7) / 8;
}

SHARED_CODE uint64_t pattern_piece(const pattern_t *pattern, size_t piece)
{
    const size_t index = pattern->first / 8 + piece;
    const unsigned shift = pattern->first % 8 * 8;
    const uint64_t word = pattern_word(pattern, index);
    return shift ? word >> shift | pattern_word(pattern, index + 1) << (64 - shift) : word;
}

/* A word that may lie anywhere, if the CPU reads it. */
#ifdef __CUDA_ARCH__
typedef uint64_t pattern_word_t;
#else
typedef uint64_t pattern_word_t __attribute__((aligned(1), may_alias));
#endif

SHARED_CODE bool pattern_is_one_access(const pattern_t *pattern, size_t piece)
{
    return piece < pattern->bytes / 8 &&
           (uintptr_t)pattern->start % __alignof__(pattern_word_t) == 0;
}

SHARED_CODE void pattern_write(const pattern_t *pattern, size_t piece)
{
    char *at = pattern->start + piece * (8 + pattern->gap);
    const uint64_t word = pattern_piece(pattern, piece);
    if (pattern_is_one_access(pattern, piece)) {
        *(pattern_word_t *)at = word;
        return;
    }
    for (size_t i = 0; i < 8 && 8 * piece + i < pattern->bytes; i++)
        at[i] = (char)(word >> 8 * i);
}

/* If a byte of the piece is wrong, stores its place in the stretch and gives false. */
SHARED_CODE bool pattern_check(const pattern_t *pattern, size_t piece, size_t *wrong)
{
    const char *at = pattern->start + piece * (8 + pattern->gap);
    const uint64_t word = pattern_piece(pattern, piece);
    if (pattern_is_one_access(pattern, piece) && *(const pattern_word_t *)at == word)
        return true;
    for (size_t i = 0; i < 8 && 8 * piece + i < pattern->bytes; i++)
        if (at[i] != (char)(word >> 8 * i)) {
            *wrong = 8 * piece + i;
            return false;
        }
    return true;
}

#ifndef __CUDACC__
/* The CPU's kernels. The second stores the first wrong place, or nothing. */
void pattern_write_on_cpu(pattern_t pattern);
void pattern_check_on_cpu(pattern_t pattern, size_t *wrong);
#endif

#endif
