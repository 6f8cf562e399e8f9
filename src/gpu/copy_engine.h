/*
 * Operations that the GPU's copy engine moves, chunk by chunk, at the CPU's request.
 *
 * A kernel cannot start while the program's kernels fill the GPU, nor be loaded while any of them
 * runs. A copy needs neither. But kernels know nothing of such an operation, so they cannot advance
 * it while a CUDA call blocks behind them. So before a waiting kernel is enqueued, which might
 * depend on such operations, they are withdrawn from the copy engine.
 *
 * Every function needs the progress lock.
 */
#ifndef WEIR_GPU_COPY_ENGINE_H
#define WEIR_GPU_COPY_ENGINE_H

#include "gpu/op.h"

/* Whether none of Weir's kernels can be waiting on one of the program's streams. */
bool weir_copy_engine_is_safe(const weir_gpu_t *gpu);

/* Call on each poll, once the operation has a descriptor for a ring or a zero-copy read. */
void weir_copy_engine_progress(weir_gpu_op_t *op);

/* takeover.c. Call on each poll of an operation that may be taken over from kernels. */
void weir_copy_engine_offer(weir_gpu_op_t *op, uint64_t now);

/* Leaves to kernels all chunks that have not been issued. For that it waits for the copies before
 * them, and for another thread's takeover, but for no peer. Drops the lock. */
void weir_copy_engine_withdraw(weir_gpu_t *gpu);

#endif
