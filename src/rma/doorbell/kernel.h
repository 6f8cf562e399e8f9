/* The kernel that posts a stream's puts: one block posts several in order, or many share one. */
#ifndef WEIR_RMA_DOORBELL_KERNEL_H
#define WEIR_RMA_DOORBELL_KERNEL_H

#include "gpu/kernel/spin.h"
#include "rma/launch.h"

#define WEIR_CREW_COPY(crew, to, from, bytes) weir_block_copy(to, from, bytes)
#include <weir/detail/doorbell_puts.h>

WEIR_SHARED_CODE void weir_execute_doorbell_window(const weir_doorbell_launch_t *launch,
                                                   unsigned block, unsigned blocks)
{
    enum { ALIGNMENT = 128 };
    weir_await_earlier_kernels();
    for (const weir_doorbell_op_t *op = launch->ops; op < launch->ops + launch->count; op++) {
        const uint64_t share = (op->bytes / blocks + ALIGNMENT) & -(uint64_t)ALIGNMENT;
        const uint64_t first = block * share;
        const uint64_t left = first < op->bytes ? op->bytes - first : 0;
        const weir_put_cmd_t cmd = {op->offset + first,
                                    left < share ? left : share,
                                    op->signal_offset,
                                    op->value,
                                    0,
                                    op->signal_bytes,
                                    op->peer};
        if (!weir_doorbell_put(weir_whole_block(), block, &op->doorbell,
                               (weir_window_page_t *)WEIR_POINTER_AT(launch->page),
                               left ? (const char *)WEIR_POINTER_AT(op->from + first) : NULL, cmd))
            return;
    }
}

#endif
