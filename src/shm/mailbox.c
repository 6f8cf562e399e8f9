#include "shm/mailbox.h"

#include "base/sizes.h"

static uint64_t cells_for(size_t bytes)
{
    return weir_divide_up(offsetof(weir_cell_t, data) + bytes, sizeof(weir_cell_t));
}

static weir_cell_t *cell_at(weir_mailbox_t *mailbox, uint64_t position)
{
    return &mailbox->cells[position % WEIR_MAILBOX_CELLS];
}

void *weir_mailbox_reserve(weir_mailbox_writer_t *writer, size_t bytes)
{
    /* One more cell stays free, for publish to look at. */
    uint64_t end = writer->cells_written + cells_for(bytes) + 1;
    if (end - writer->cells_read > WEIR_MAILBOX_CELLS) {
        writer->cells_read =
            atomic_load_explicit(&writer->mailbox->cells_read, memory_order_acquire);
        if (end - writer->cells_read > WEIR_MAILBOX_CELLS)
            return NULL;
    }
    return (char *)cell_at(writer->mailbox, writer->cells_written) + offsetof(weir_cell_t, data);
}

void weir_mailbox_publish(weir_mailbox_writer_t *writer, size_t bytes)
{
    uint64_t position = writer->cells_written;
    uint64_t next = position + cells_for(bytes);
    writer->cells_written = next;

    /* The next cell may hold old payload that happens to look like its stamp. */
    atomic_uint *next_stamp = &cell_at(writer->mailbox, next)->stamp;
    if (atomic_load_explicit(next_stamp, memory_order_relaxed) == (unsigned)(next + 1))
        atomic_store_explicit(next_stamp, (unsigned)next, memory_order_relaxed);

    weir_cell_t *cell = cell_at(writer->mailbox, position);
    cell->bytes = (uint32_t)bytes;
    atomic_store_explicit(&cell->stamp, (unsigned)(position + 1), memory_order_release);
}

static void advance(atomic_uint_fast64_t *count, uint64_t by)
{
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + by,
                          memory_order_release);
}

void weir_mailbox_consume(weir_mailbox_t *mailbox, const weir_cell_t *cell)
{
    advance(&mailbox->cells_read, cells_for(cell->bytes));
    advance(&mailbox->messages_handled, 1);
}
