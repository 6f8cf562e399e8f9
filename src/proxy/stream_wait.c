#include "proxy/stream_wait.h"

#include "gpu/kernel/block.h"
#include "gpu/op.h"

weir_status_t weir_stream_wait_enqueue(const weir_stream_wait_t *wait, weir_queue_t *queue)
{
    return queue->ops->wait_word(queue, wait->address, wait->value);
}

bool weir_stream_wait_holds(const weir_stream_wait_t *wait)
{
    return weir_load_acquire(wait->word) < wait->value;
}

void weir_stream_wait_release(const weir_stream_wait_t *wait)
{
    weir_store(wait->word, wait->value);
}

/* Streams share hardware queues, so the wait may block the internal stream, on whose work it may
 * depend. Then the wait is released early: the kernel behind it spins, and does that work. */
bool weir_stream_wait_progress(weir_stream_wait_t *wait)
{
    if (!weir_stream_wait_holds(wait) ||
        !(wait->can_finish(wait) || weir_internal_stream_is_stuck(wait->gpu)))
        return false;
    weir_stream_wait_release(wait);
    return true;
}
