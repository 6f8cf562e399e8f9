/* Messages from one process to another in shared memory: one writer, one reader, no lock. */
#ifndef WEIR_SHM_MAILBOX_H
#define WEIR_SHM_MAILBOX_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum {
    WEIR_MAILBOX_MAX_BYTES = 8192 + 256, /* of one message */
    WEIR_MAILBOX_CELLS = 1024,
    WEIR_RECV_TABLE_ENTRIES = 1024,
};

/* A short message and its stamp share one cache line. A longer one runs on over the next cells. */
typedef struct {
    _Alignas(64) atomic_uint stamp; /* the cell's position plus one, once its message is whole */
    uint32_t bytes;
    char data[56];
} weir_cell_t;

typedef struct {
    /* The reader's: cells that may be written again, and messages that it has dealt with. */
    _Alignas(128) atomic_uint_fast64_t cells_read;
    atomic_uint_fast64_t messages_handled;
    /* The receive table, which the reader posts for sender-side matching. src/p2p/ fills it. */
    _Alignas(128) atomic_uint_fast64_t recvs_posted;
    atomic_uint_fast64_t recv_table[WEIR_RECV_TABLE_ENTRIES];
    /* A message that starts near the end overhangs, so that it is never split. */
    weir_cell_t cells[WEIR_MAILBOX_CELLS + WEIR_MAILBOX_MAX_BYTES / sizeof(weir_cell_t) + 1];
} weir_mailbox_t;

typedef struct {
    weir_mailbox_t *mailbox;
    uint64_t cells_written;
    uint64_t cells_read; /* as last seen, to leave the reader's cache line alone */
} weir_mailbox_writer_t;

/* Returns where to write `bytes`, or NULL if the mailbox is full. */
void *weir_mailbox_reserve(weir_mailbox_writer_t *writer, size_t bytes);
void weir_mailbox_publish(weir_mailbox_writer_t *writer, size_t bytes);

/* Returns the next message or NULL. It stays valid until it is consumed. */
static inline const weir_cell_t *weir_mailbox_peek(weir_mailbox_t *mailbox)
{
    uint64_t position = atomic_load_explicit(&mailbox->cells_read, memory_order_relaxed);
    weir_cell_t *cell = &mailbox->cells[position % WEIR_MAILBOX_CELLS];
    unsigned stamp = atomic_load_explicit(&cell->stamp, memory_order_acquire);
    return stamp == (unsigned)(position + 1) ? cell : NULL;
}

void weir_mailbox_consume(weir_mailbox_t *mailbox, const weir_cell_t *cell);

#endif
