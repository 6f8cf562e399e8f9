/* LibGDSync's semaphores, which one thread of a kernel releases or waits for. */
#ifndef WEIR_GDSYNC_DEVICE_CUH
#define WEIR_GDSYNC_DEVICE_CUH

#include <gdsync.h>

#ifdef __cplusplus

#ifdef __CUDACC__
#include <weir/detail/primitives.cuh>
#include <weir/detail/protocol.h>
#define GDS_ON_BOTH __host__ __device__
#else
#define GDS_ON_BOTH
#endif

namespace gdsync
{

/* Programs go on as if a wait had succeeded, so it times out only once libmp has been aborted. */
enum { ERROR_TIMEOUT = 11, ERROR_INVALID = 22 };

typedef gds_wait_cond_flag_t wait_cond_t;

/* This one holds its word, and the others point to theirs. */
typedef struct sem32 {
    typedef uint32_t T;
    T sem, value;

    GDS_ON_BOTH volatile T *access_once()
    {
        return &sem;
    }
} sem32_t;

typedef struct isem32 : gds_word32_t {
    typedef uint32_t T;
    typedef int32_t Tsigned;

    GDS_ON_BOTH isem32() : gds_word32_t()
    {
    }

    GDS_ON_BOTH volatile T *access_once() const
    {
        return ptr;
    }
} isem32_t;

typedef struct isem64 {
    typedef uint64_t T;
    T *ptr = nullptr;
    T value = 0;

    GDS_ON_BOTH volatile T *access_once() const
    {
        return ptr;
    }
} isem64_t;

#ifdef __CUDACC__
namespace detail
{

__device__ inline int32_t acquire(const volatile uint32_t *word)
{
    int32_t seen;
    asm volatile("ld.acquire.sys.b32 %0, [%1];" : "=r"(seen) : "l"(word) : "memory");
    return seen;
}

__device__ inline int64_t acquire(const volatile uint64_t *word)
{
    int64_t seen;
    asm volatile("ld.acquire.sys.b64 %0, [%1];" : "=l"(seen) : "l"(word) : "memory");
    return seen;
}

/* By reference: a descriptor may lie in host memory, and only a long wait reads this part. */
template <typename S> __device__ inline const uint64_t *const *wait_ctx_of(const S & /*unused*/)
{
    return nullptr;
}

__device__ inline const uint64_t *const *wait_ctx_of(const isem32_t &sem)
{
    return &sem.wait_ctx;
}

/* Spin words follow two words of Weir's in the wait context. */
__device__ inline bool must_stop(weir_spin_t *spin, const uint64_t *wait_ctx)
{
    if (!wait_ctx)
        return false;
    spin->words = reinterpret_cast<const weir_spin_words_t *>(wait_ctx + 2);
    return weir_spin_must_stop(spin, weir_crew_t{0, 1});
}

template <typename T>
__device__ inline int await(const volatile T *word, T value, wait_cond_t cond,
                            const uint64_t *const *wait_ctx)
{
    enum { POLLS_PER_CHECK = 1024 };
    typedef decltype(acquire(word)) Signed;
    if ((unsigned)cond > GDS_WAIT_COND_NOR)
        return ERROR_INVALID;
    weir_spin_t spin = {nullptr, POLLS_PER_CHECK, 0, (uint32_t)(uintptr_t)word, 0};
    for (;;) {
        const T seen = (T)acquire(word);
        if (cond == GDS_WAIT_COND_GEQ   ? (Signed)(seen - value) >= 0
            : cond == GDS_WAIT_COND_EQ  ? seen == value
            : cond == GDS_WAIT_COND_AND ? (seen & value) != 0
                                        : (T) ~(seen | value) != 0)
            return 0;
        if (wait_ctx && weir_spin_is_due(&spin) && must_stop(&spin, *wait_ctx))
            return ERROR_TIMEOUT;
    }
}

} // namespace detail

namespace device
{

/* Any fence before it is the caller's. */
template <typename S> __device__ inline void release(S &sem)
{
    *sem.access_once() = sem.value;
}

template <typename S> __device__ inline int wait(S &sem, wait_cond_t cond)
{
    return detail::await(sem.access_once(), sem.value, cond, detail::wait_ctx_of(sem));
}

template <typename S> __device__ inline int wait_geq(S &sem)
{
    return wait(sem, GDS_WAIT_COND_GEQ);
}

template <typename S> __device__ inline int wait_eq(S &sem)
{
    return wait(sem, GDS_WAIT_COND_EQ);
}

template <typename S> __device__ inline int wait_and(S &sem)
{
    return wait(sem, GDS_WAIT_COND_AND);
}

template <typename S> __device__ inline int wait_nor(S &sem)
{
    return wait(sem, GDS_WAIT_COND_NOR);
}

} // namespace device
#endif

} // namespace gdsync

#endif
#endif
