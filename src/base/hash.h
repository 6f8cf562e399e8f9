/* Fibonacci hashing, for tables that index by the high bits. Each call mixes more into `hash`. */
#ifndef WEIR_BASE_HASH_H
#define WEIR_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

static inline uint64_t weir_hash_word(uint64_t hash, uint64_t word)
{
    return (hash + word) * 0x9e3779b97f4a7c15;
}

static inline uint64_t weir_hash_bytes(uint64_t hash, const void *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): it cannot see a word's later bytes */
        hash = weir_hash_word(hash, ((const unsigned char *)bytes)[i]);
    return hash;
}

#endif
