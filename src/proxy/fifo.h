/* The CPU's side of the command FIFO. <weir/detail/protocol.h> has the kernels' side. */
#ifndef WEIR_PROXY_FIFO_H
#define WEIR_PROXY_FIFO_H

#include "gpu/kernel/block.h"

#include <weir/detail/protocol.h>

/* The oldest command, if it is whole, or NULL. It stays valid until it is popped. */
static inline weir_proxy_cmd_t *weir_fifo_peek(weir_fifo_t fifo)
{
    weir_proxy_cmd_t *cmd = weir_fifo_at(fifo, *fifo.taken);
    return weir_load_acquire(&cmd->stamp) == *fifo.taken + 1 ? cmd : NULL;
}

/* Pops a command whose data ran on over further cells, where they might pass for a stamp. */
static inline void weir_fifo_pop_cells(weir_fifo_t fifo, unsigned cells)
{
    for (unsigned i = 1; i < cells; i++)
        weir_store(&weir_fifo_at(fifo, *fifo.taken)[i].stamp, 0);
    weir_store(fifo.taken, *fifo.taken + cells);
}

static inline void weir_fifo_pop(weir_fifo_t fifo)
{
    weir_fifo_pop_cells(fifo, 1);
}

#endif
