/*
 * The file that includes this is compiled with -fsanitize=thread, but for the calls alone: they
 * bind to the static functions below, so it needs no sanitizer's library, and disturbs none. A
 * kernel that uses another atomic built-in fails to link until it is added here.
 */
#ifndef TESTS_SIM_CALLBACKS_H
#define TESTS_SIM_CALLBACKS_H

#include "sim/loads.h"

#define CALLBACK(type, name, ...)                                                                  \
    __attribute__((used, no_sanitize("thread"))) static type on_##name(__VA_ARGS__) __asm__(       \
        "__tsan_" #name);                                                                          \
    static type on_##name(__VA_ARGS__)

#define PLAIN_CALLBACKS(prefix, bytes)                                                             \
    CALLBACK(void, prefix##read##bytes, const void *from)                                          \
    {                                                                                              \
        sim_read(from, bytes);                                                                     \
    }                                                                                              \
    CALLBACK(void, prefix##write##bytes, const void *to)                                           \
    {                                                                                              \
        sim_write(to, bytes);                                                                      \
    }

#define ATOMIC_CALLBACKS(bits)                                                                     \
    CALLBACK(uint##bits##_t, atomic##bits##_load, const void *word)                                \
    {                                                                                              \
        return (uint##bits##_t)sim_load(word, (bits) / 8);                                         \
    }                                                                                              \
    CALLBACK(void, atomic##bits##_store, void *word, uint##bits##_t value)                         \
    {                                                                                              \
        sim_store(word, (bits) / 8, value);                                                        \
    }

/* clang-format off */
PLAIN_CALLBACKS(, 1) PLAIN_CALLBACKS(, 2) PLAIN_CALLBACKS(, 4) PLAIN_CALLBACKS(, 8)
PLAIN_CALLBACKS(, 16) PLAIN_CALLBACKS(unaligned_, 2) PLAIN_CALLBACKS(unaligned_, 4)
PLAIN_CALLBACKS(unaligned_, 8) PLAIN_CALLBACKS(unaligned_, 16)
ATOMIC_CALLBACKS(32) ATOMIC_CALLBACKS(64)

CALLBACK(void, init, void) {}
CALLBACK(void, func_entry, void) {}
CALLBACK(void, func_exit, void) {}
/* clang-format on */

CALLBACK(void, read_range, const void *from, size_t bytes)
{
    sim_read(from, bytes);
}

CALLBACK(void, write_range, const void *to, size_t bytes)
{
    sim_write(to, bytes);
}

CALLBACK(uint64_t, atomic64_fetch_add, uint64_t *word, uint64_t amount)
{
    uint64_t seen = sim_load(word, sizeof *word);
    while (!sim_compare_exchange(word, &seen, seen + amount))
        continue;
    return seen;
}

/* The first is GCC's, and the second Clang's. */
CALLBACK(bool, atomic64_compare_exchange_weak, uint64_t *word, uint64_t *seen, uint64_t value)
{
    return sim_compare_exchange(word, seen, value);
}

CALLBACK(uint64_t, atomic64_compare_exchange_val, uint64_t *word, uint64_t seen, uint64_t value)
{
    sim_compare_exchange(word, &seen, value);
    return seen;
}

/* Newer Clangs call these for the copies that it makes itself. */
CALLBACK(void *, memcpy, void *to, const void *from, size_t bytes)
{
    return sim_memmove(to, from, bytes);
}

CALLBACK(void *, memset, void *to, int byte, size_t bytes)
{
    return sim_memset(to, byte, bytes);
}

#endif
