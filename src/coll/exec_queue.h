/* The CPU's side of kernel/exec.h: queues commands, and deals them to the exec kernel's blocks. */
#ifndef WEIR_COLL_EXEC_QUEUE_H
#define WEIR_COLL_EXEC_QUEUE_H

#include "base/status.h"
#include "coll/layout.h"

enum { WEIR_COMMANDS_IN_FLIGHT = WEIR_MOST_EXEC_BLOCKS * WEIR_COMMANDS };

typedef struct {
    weir_coll_page_t *page;
    uint64_t written[WEIR_MOST_EXEC_BLOCKS]; /* commands to each block since the page was zeroed */

    /* The rest starts anew with each collective. Progress is counted in bytes. */
    unsigned exec_blocks;
    weir_command_t *queue;
    size_t first, count, capacity;
    uint64_t queued_bytes, issued_bytes, copied_bytes;
    uint64_t issued, retired;
    struct {
        uint64_t number; /* in its block's ring */
        uint64_t end;    /* `issued_bytes` after this command */
    } in_flight[WEIR_COMMANDS_IN_FLIGHT];
} weir_exec_queue_t;

void weir_exec_queue_begin(weir_exec_queue_t *exec_queue, unsigned exec_blocks);

/* A command of 0 bytes ends every thread block. Any other is done once `copied_bytes` has reached
 * what `queued_bytes` is after this call. */
weir_status_t weir_exec_queue_add(weir_exec_queue_t *exec_queue, weir_command_t command);

/* Returns whether anything happened. */
bool weir_exec_queue_advance(weir_exec_queue_t *exec_queue);

static inline bool weir_exec_queue_has_issued_all(const weir_exec_queue_t *exec_queue)
{
    return exec_queue->first == exec_queue->count;
}

#endif
