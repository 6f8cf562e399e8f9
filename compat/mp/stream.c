/*
 * Steps on a stream. For host memory the stream stores a trigger, and the CPU moves the data. GPU
 * memory is moved by the stream's own kernels, as for any message of Weir's.
 */
#include "library.h"

#include <stdlib.h>
#include <string.h>

/* Where kernels must not spin, a stream wait comes first, if the CPU can poll the word for it. */
static weir_status_t add_wait(const char *function, batch_t *batch, weir_word_op_t wait)
{
    weir_memory_t memory = {.kind = WEIR_MEMORY_DEVICE};
    if (!wait.address)
        WEIR_TRY(weir_ext_word_address(batch->stream, wait.word, &wait.address));
    if (!batch->info.spins)
        WEIR_TRY(weir_ext_classify(function, "the word", wait.word, wait.bytes, &memory));
    if (weir_cpu_reaches(&memory)) {
        weir_threshold_t arrival;
        WEIR_TRY(counter_take(&arrival));
        WEIR_TRY(batch_add(batch, counter_op(WEIR_WORD_TRIGGER, arrival)));
        WEIR_TRY(batch_flush(batch));
        WEIR_TRY(weir_ext_stream_hold(batch->stream, arrival, wait));
    }
    return batch_add(batch, wait);
}

/* Claims the entries after *passed, up to `last`, that the stream's kernels can complete, as far
 * as they fit in the batch. Raises *by_cpu to the last of the others. */
static void claim_entries(batch_t *batch, const peer_queue_t *queue, uint64_t last,
                          uint64_t *passed, uint64_t *by_cpu)
{
    weir_list_for_each (link, &queue->entries) {
        weir_ext_op_t *op = &queue_entry_at(link)->work.op;
        if (op->done.value <= *passed)
            continue;
        if (op->done.value > last)
            break;
        if (batch->request_count == WEIR_COUNT_OF(batch->requests))
            return;
        *passed = op->done.value;
        weir_request_t *request = weir_ext_op_claim(op, batch->stream);
        if (request)
            batch->requests[batch->request_count++] = request;
        else
            *by_cpu = op->done.value;
    }
    *passed = last;
}

static weir_status_t add_await(const char *function, batch_t *batch, peer_queue_t *queue,
                               uint64_t last)
{
    const bool has_awaited = queue->awaited_on == batch->stream && !batch->info.is_per_thread;
    uint64_t passed =
        weir_max(__atomic_load_n(queue->done, __ATOMIC_ACQUIRE), has_awaited ? queue->awaited : 0);
    if (passed >= last)
        return WEIR_OK;
    uint64_t by_cpu = queue->last_on_gpu > passed ? 0 : last;
    /* A batch enqueues its requests before its words, so they may not join earlier words. */
    while (queue->last_on_gpu > passed && passed < last) {
        if (batch->word_count || batch->request_count == WEIR_COUNT_OF(batch->requests))
            WEIR_TRY(batch_flush(batch));
        weir_ext_lock();
        claim_entries(batch, queue, last, &passed, &by_cpu);
        weir_ext_unlock();
    }
    by_cpu = passed < last ? last : by_cpu;
    queue->awaited_on = batch->stream;
    queue->awaited = last;
    queue_hurry(queue, last);
    const weir_threshold_t done = {queue->done, by_cpu};
    return by_cpu ? add_wait(function, batch, counter_op(WEIR_WORD_WAIT, done)) : WEIR_OK;
}

/* The doorbell would overtake the proxy's work, and that of other streams. */
static bool suits_doorbell(const batch_t *batch, const work_t *work)
{
    const weir_ext_op_t *op = &work->op;
    const peer_queue_t *queue = queue_of(work);
    if (op->kind != WEIR_EXT_PUT || (work->vector && !put_is_word(op)) ||
        !weir_ext_window_rings(op->window, op->peer, batch->stream))
        return false;
    return __atomic_load_n(queue->done, __ATOMIC_ACQUIRE) == queue->posted ||
           (queue->last_rung == queue->posted && queue->rung_on == batch->stream &&
            !batch->info.is_per_thread);
}

/* The stream's kernel makes the put. An empty one behind it keeps its place in the queue. */
static weir_status_t ring_doorbell(batch_t *batch, work_t *work)
{
    weir_ext_op_t *op = &work->op;
    weir_access_t access = {.size = sizeof access,
                            .kind = work->vector ? WEIR_SIGNAL : WEIR_PUT,
                            .peer = op->peer,
                            .offset = op->offset,
                            .bytes = op->bytes,
                            .buf = op->buffer};
    if (work->vector)
        memcpy(&access.value, vector_buffer(work->vector), op->bytes);
    WEIR_TRY(batch_flush(batch));
    WEIR_TRY(weir_window_batch(1, &access, op->window, batch->stream));
    free(work->vector);
    *work = (work_t){.op = {.kind = op->kind, .peer = op->peer, .window = op->window}};
    peer_queue_t *queue = queue_of(work);
    queue->last_rung = queue->posted + 1;
    queue->rung_on = batch->stream;
    return WEIR_OK;
}

static weir_status_t add_post(const char *function, batch_t *batch, work_t *work)
{
    weir_memory_t memory = {.kind = WEIR_MEMORY_PAGEABLE};
    if (suits_doorbell(batch, work))
        WEIR_TRY(ring_doorbell(batch, work));
    if (work->op.kind == WEIR_EXT_SEND && !work->vector)
        WEIR_TRY(weir_ext_classify(function, "buf", work->op.buffer, work->op.bytes, &memory));
    if (weir_cpu_reaches(&memory)) {
        weir_threshold_t trigger;
        WEIR_TRY(queue_post(function, work, NULL, &trigger));
        return batch_add(batch, counter_op(WEIR_WORD_TRIGGER, trigger));
    }
    peer_queue_t *queue = queue_of(work);
    WEIR_TRY(add_await(function, batch, queue, queue->last_put));
    WEIR_TRY(batch_flush(batch));
    return queue_post(function, work, batch->stream, NULL);
}

static weir_status_t add_step(const char *function, batch_t *batch, const step_t *step)
{
    if (step->kind == STEP_WORD)
        return step->word.kind == WEIR_WORD_WAIT ? add_wait(function, batch, step->word)
                                                 : batch_add(batch, step->word);
    work_t *work = &request_of(step)->work;
    return step->kind == STEP_POST
               ? add_post(function, batch, work)
               : add_await(function, batch, queue_of(work), work->op.done.value);
}

weir_status_t enqueue_steps(const char *function, size_t count, const step_t *steps,
                            weir_stream_t *stream)
{
    batch_t batch = {.stream = stream};
    weir_status_t status = weir_ext_stream_check(function, stream, &batch.info);
    for (size_t i = 0; i < count && status == WEIR_OK; i++)
        status = add_step(function, &batch, &steps[i]);
    return batch_end(&batch, status);
}
