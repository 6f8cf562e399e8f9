/* A spin lock for short sections. A polling thread can let other threads go first. */
#ifndef WEIR_BASE_LOCK_H
#define WEIR_BASE_LOCK_H

#include "base/thread.h"

typedef struct {
    atomic_bool is_held;
    atomic_uint contenders;
} weir_lock_t;

static inline bool weir_lock_try(weir_lock_t *lock)
{
    return !atomic_load_explicit(&lock->is_held, memory_order_relaxed) &&
           !atomic_exchange_explicit(&lock->is_held, true, memory_order_acquire);
}

static inline bool weir_lock_is_wanted(const weir_lock_t *lock)
{
    return atomic_load_explicit(&lock->contenders, memory_order_relaxed);
}

void weir_lock_contend(weir_lock_t *lock);

static inline void weir_lock(weir_lock_t *lock)
{
    if (!weir_lock_try(lock))
        weir_lock_contend(lock);
}

/* For polling loops, which would otherwise take the lock back before any other thread got it. */
static inline void weir_lock_after_others(weir_lock_t *lock)
{
    for (weir_backoff_t backoff = {0}; weir_lock_is_wanted(lock) || !weir_lock_try(lock);)
        weir_backoff(&backoff);
}

static inline void weir_unlock(weir_lock_t *lock)
{
    atomic_store_explicit(&lock->is_held, false, memory_order_release);
}

#endif
