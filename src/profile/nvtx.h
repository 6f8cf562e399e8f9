/*
 * NVTX ranges, for Nsight Systems' timeline. Any thread may call in, with or without a lock. The
 * macros take printf's arguments, and evaluate them only if a profiler is attached.
 */
#ifndef WEIR_PROFILE_NVTX_H
#define WEIR_PROFILE_NVTX_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum { WEIR_NVTX_NESTED, WEIR_NVTX_OVERLAPPING, WEIR_NVTX_INSTANT } weir_nvtx_kind_t;

/* 0 is none. */
typedef uint64_t weir_nvtx_range_t;

extern atomic_bool weir_has_profiler __attribute__((visibility("hidden")));

/* Looks for a profiler, once. */
void weir_nvtx_prepare(void);

weir_nvtx_range_t weir_nvtx_open(weir_nvtx_kind_t kind, const char *format, ...)
    __attribute__((cold, format(printf, 2, 3)));
void weir_nvtx_close(weir_nvtx_kind_t kind, weir_nvtx_range_t range) __attribute__((cold));

#define WEIR_NVTX_OPEN(kind, ...)                                                                  \
    (atomic_load_explicit(&weir_has_profiler, memory_order_relaxed)                                \
         ? weir_nvtx_open(kind, __VA_ARGS__)                                                       \
         : 0)

static inline void weir_nvtx_leave(const weir_nvtx_range_t *range)
{
    if (*range)
        weir_nvtx_close(WEIR_NVTX_NESTED, *range);
}

/* A range from here to the end of the block. */
#define WEIR_NVTX_RANGE(...)                                                                       \
    const weir_nvtx_range_t block_range __attribute__((cleanup(weir_nvtx_leave), unused)) =        \
        WEIR_NVTX_OPEN(WEIR_NVTX_NESTED, __VA_ARGS__)

/* A range that may overlap others, and that any thread may end. */
#define WEIR_NVTX_BEGIN(...) WEIR_NVTX_OPEN(WEIR_NVTX_OVERLAPPING, __VA_ARGS__)

static inline void weir_nvtx_end(weir_nvtx_range_t range)
{
    if (range)
        weir_nvtx_close(WEIR_NVTX_OVERLAPPING, range);
}

#define WEIR_NVTX_MARK(...) (void)WEIR_NVTX_OPEN(WEIR_NVTX_INSTANT, __VA_ARGS__)

#endif
