/*
 * The kernel for a window's accesses: one block runs several RMA ops in order, or many blocks share
 * one copy.
 */
#ifndef WEIR_RMA_KERNEL_H
#define WEIR_RMA_KERNEL_H

#include "gpu/kernel/spin.h"
#include "rma/launch.h"

WEIR_SHARED_CODE void weir_rma_copy(const weir_rma_op_t *op, unsigned block, unsigned blocks)
{
    const uint64_t share = (op->bytes / blocks + WEIR_PAGE_BYTES) & -(uint64_t)WEIR_PAGE_BYTES;
    const uint64_t first = block * share;
    if (first < op->bytes)
        weir_block_copy(WEIR_POINTER_AT(op->to + first), WEIR_POINTER_AT(op->from + first),
                        op->bytes - first < share ? op->bytes - first : share);
}

WEIR_SHARED_CODE void weir_execute_window(weir_block_t *helper, const weir_window_launch_t *launch,
                                          unsigned block, unsigned blocks)
{
    weir_waiter_t waiter = weir_waiter(&launch->wait_ctx, helper);
    weir_await_earlier_kernels();
    for (unsigned i = 0; i < launch->count; i++) {
        const weir_rma_op_t *op = &launch->ops[i];
        void *word = WEIR_POINTER_AT(op->to);
        weir_block_sync();
        if (op->kind == WEIR_WAIT) {
            weir_waiter_begin(&waiter, op->detail);
            while (!weir_block_any(
                weir_is_leader() &&
                weir_word_is(word, op->bytes, (weir_compare_t)op->compare, op->from)))
                if (weir_waiter_gives_up(&waiter))
                    return;
        } else if (op->kind != WEIR_SIGNAL) {
            weir_rma_copy(op, block, blocks);
        } else if (weir_is_leader()) {
            weir_fence(op->same_gpu);
            weir_word_set(word, op->bytes, op->from);
        }
    }
}

#endif
