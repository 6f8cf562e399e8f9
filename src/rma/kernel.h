/*
 * The kernel for a window's accesses: one block runs several RMA ops in order, or many blocks share
 * one copy. A second kernel lands the puts that no waiting kernel does.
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

/* Pushes a put, a signal or both to the FIFO. Returns false if it gave up. */
WEIR_SHARED_CODE bool weir_rma_push(weir_block_t *helper, weir_waiter_t *waiter,
                                    const weir_indirect_launch_t *indirect, unsigned index)
{
    const weir_rma_op_t *op = &indirect->launch.ops[index];
    const weir_rma_op_t *signal = op + op->pushed - 1;
    const weir_push_t *push = &indirect->pushes[index];
    const bool signals = signal->kind == WEIR_SIGNAL;
    const uint64_t bytes = op->kind == WEIR_PUT ? op->bytes : 0;
    weir_window_page_t *page = (weir_window_page_t *)WEIR_POINTER_AT(indirect->page);
    const uint64_t *credit = &weir_window_answers(page, (int32_t)op->detail)->credit;
    const weir_fifo_t fifo = weir_window_fifo(page);
    const unsigned cells = weir_cmd_cells(bytes);
    weir_waiter_begin(waiter, WEIR_PUSH_DETAIL(op->detail));
    while (push->credit && !weir_block_any(weir_is_leader() && weir_load(credit) >= push->credit))
        if (weir_waiter_gives_up(waiter))
            return false;
    const uint64_t number =
        weir_is_leader() ? weir_fetch_add((uint64_t *)WEIR_POINTER_AT(indirect->cmds_pushed), cells)
                         : 0;
    while (!weir_block_any(weir_is_leader() && weir_fifo_has_room(fifo, number + cells - 1)))
        if (weir_waiter_gives_up(waiter))
            return false;
    if (weir_is_leader())
        helper->round = number;
    weir_block_sync();
    if (bytes)
        weir_block_copy(weir_cmd_data(weir_fifo_at(fifo, helper->round)), WEIR_POINTER_AT(op->from),
                        bytes);
    weir_block_sync();
    const weir_put_cmd_t put = {op->to,
                                bytes,
                                signal->to,
                                signal->from,
                                push->turn,
                                signals ? (uint32_t)signal->bytes : 0,
                                (int32_t)op->detail};
    if (weir_is_leader()) {
        weir_fifo_write_put(fifo, number, put);
        weir_fifo_publish(fifo, number);
    }
    return true;
}

/* `indirect` is around the launch, or else a constant NULL, as pushing and landing cost registers.
 */
WEIR_SHARED_CODE void weir_execute_window(weir_block_t *helper, const weir_window_launch_t *launch,
                                          const weir_indirect_launch_t *indirect, unsigned block,
                                          unsigned blocks)
{
    weir_waiter_t waiter = weir_waiter(&launch->wait_ctx, helper);
    weir_await_earlier_kernels();
    for (unsigned i = 0; i < launch->count; i++) {
        const weir_rma_op_t *op = &launch->ops[i];
        weir_block_sync();
        if (indirect && op->pushed) {
            if (!weir_rma_push(helper, &waiter, indirect, i))
                return;
            i += op->pushed - 1U;
            continue;
        }
        void *word = WEIR_POINTER_AT(op->to);
        if (op->kind == WEIR_WAIT) {
            weir_waiter_begin(&waiter, op->detail);
            while (!weir_block_any(
                weir_is_leader() &&
                weir_word_is(word, op->bytes, (weir_compare_t)op->compare, op->from))) {
                if (indirect && indirect->landing.queue)
                    weir_land_one(indirect->landing, &helper->landing);
                if (weir_waiter_gives_up(&waiter))
                    return;
            }
        } else if (op->kind != WEIR_SIGNAL) {
            weir_rma_copy(op, block, blocks);
        } else if (weir_is_leader()) {
            weir_fence(op->same_gpu);
            weir_word_update(word, op->bytes, op->from);
        }
    }
}

/* It stays a moment for the next put, but not for long, as it holds up the program's device-wide
 * calls. */
WEIR_SHARED_CODE void weir_execute_landing(weir_landing_t *put, const weir_landing_launch_t *launch)
{
    weir_await_earlier_kernels();
    uint64_t moved_at = weir_block_clock();
    for (unsigned count = 0; count < WEIR_LANDING_DEPTH;) {
        if (weir_land_one(launch->landing, put)) {
            count++;
            moved_at = weir_block_clock();
        } else if (weir_block_any(weir_block_clock() - moved_at > WEIR_STANDBY_NS)) {
            break;
        }
    }
    if (weir_is_leader())
        weir_store((uint64_t *)WEIR_POINTER_AT(launch->leaving_word), launch->number);
}

#endif
