/* Routes every access and fence of the text of Weir's kernels to access.h. */
#ifndef TESTS_SIM_INSTRUMENT_H
#define TESTS_SIM_INSTRUMENT_H

#include "base/thread.h"
#include "sim/access.h"
#include "sim/callbacks.h"

#include <string.h>

#define memcpy sim_memmove
#define memmove sim_memmove
#define memset sim_memset
#define sim_find_kernel sim_find_strict_kernel

#include "gpu/kernel/block.h"

#define FENCE_HERE(same_gpu)                                                                       \
    ({                                                                                             \
        static sim_fence_t fence_ __attribute__((section("sim_fences"))) = {                       \
            .file = __FILE__, .function = __func__, .line = __LINE__};                             \
        sim_fence(&fence_, same_gpu);                                                              \
    })
#define weir_load_acquire(word) sim_acquire(weir_load(word))
#define weir_load_acquire_half(word) ((uint32_t)sim_acquire(weir_load_bits(word)))
#define weir_add sim_add
#define weir_fence(same_gpu) FENCE_HERE(same_gpu)
#define weir_store_release(word, value, same_gpu) (FENCE_HERE(same_gpu), weir_store(word, value))

#endif
