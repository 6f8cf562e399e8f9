#include "queue.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { POOL_COUNTERS = 1 << 15 };

/* A stream wait uses both words. */
typedef struct {
    _Alignas(64) uint64_t words[2];
} counter_t;

static struct {
    weir_ext_client_t client; /* its counters are the pool's, and then one for each queue */
    size_t count;
    peer_queue_t *all; /* NULL unless they are open */
    weir_link_t busy;
    const uint32_t *notices;
    uint64_t last_value;
    uint32_t free_count, free_counters[POOL_COUNTERS];
} queues;

peer_queue_t *queue_of(const work_t *work)
{
    return &queues.all[2 * work->op.peer + (work->op.kind == WEIR_EXT_RECV)];
}

static peer_queue_t *queue_at(weir_link_t *link)
{
    return weir_container_of(link, peer_queue_t, link);
}

static weir_ext_op_t *op_at(weir_link_t *link)
{
    return &weir_container_of(link, queue_entry_t, link)->work.op;
}

/* Counters ------------------------------------------------------------------------------------- */

static counter_t *counters(void)
{
    return queues.client.counters;
}

/* Each use has a higher value than all before it, so no counter is ever reset. */
weir_status_t counter_take(weir_threshold_t *counter)
{
    weir_ext_lock();
    const bool has_one = queues.free_count;
    if (has_one)
        *counter = (weir_threshold_t){counters()[queues.free_counters[--queues.free_count]].words,
                                      ++queues.last_value};
    weir_ext_unlock();
    return has_one ? WEIR_OK
                   : weir_fail(WEIR_ERR_LIMIT,
                               "streams and kernels have %d operations open; wait for some of them",
                               POOL_COUNTERS);
}

static void release_counter(weir_threshold_t counter)
{
    if (counter.word)
        queues.free_counters[queues.free_count++] =
            (uint32_t)((counter_t *)(void *)counter.word - counters());
}

weir_status_t counter_await(weir_threshold_t counter)
{
    const weir_status_t status = weir_ext_word_await(counter_op(WEIR_WORD_WAIT, counter));
    weir_ext_lock();
    release_counter(counter);
    weir_ext_unlock();
    return status;
}

/* Progress ------------------------------------------------------------------------------------- */

static bool try_complete(queue_entry_t *entry)
{
    if (!weir_ext_op_try_complete(&entry->work.op))
        return false;
    release_counter(entry->work.op.triggers[0]);
    weir_list_remove(&entry->link);
    free(entry->work.vector);
    free(entry);
    return true;
}

/* Returns whether anything moved. */
static bool advance(peer_queue_t *queue)
{
    bool moved = false;
    for (queue_entry_t *next;
         (next = queue->first_unstarted) && weir_ext_op_try_start(&next->work.op); moved = true)
        queue->first_unstarted = queue_entry_at(weir_list_next(&queue->entries, &next->link));
    weir_list_for_each (link, &queue->entries) {
        if (queue_entry_at(link) == queue->first_unstarted || !try_complete(queue_entry_at(link)))
            return moved;
        moved = true;
    }
    weir_list_remove(&queue->link);
    return moved;
}

static bool poll_queues(void)
{
    bool moved = false;
    bool is_needed_by_gpu = false;
    weir_list_for_each (link, &queues.busy) {
        peer_queue_t *queue = queue_at(link);
        moved |= advance(queue);
        is_needed_by_gpu |= *queue->done < queue->needed_by_gpu;
    }
    weir_ext_busy_poll(is_needed_by_gpu);
    return moved;
}

static void hurry(peer_queue_t *queue, uint64_t number)
{
    queue->needed_by_gpu = weir_max(queue->needed_by_gpu, number);
    if (*queue->done < number)
        weir_ext_busy_poll(true);
}

void queue_hurry(peer_queue_t *queue, uint64_t number)
{
    weir_ext_lock();
    hurry(queue, number);
    weir_ext_unlock();
}

/* Posting -------------------------------------------------------------------------------------- */

/* An inline word is a flag that somebody polls, so it must land whole. It goes as a signal, or as
 * a store if this CPU has the peer's window mapped. */
static weir_status_t convert_inline_put(weir_ext_op_t *op)
{
    uint32_t half = 0;
    if (!put_is_word(op))
        return WEIR_OK;
    if (op->bytes == sizeof half) {
        memcpy(&half, op->buffer, sizeof half);
        op->value = half;
    } else {
        memcpy(&op->value, op->buffer, sizeof op->value);
    }
    char *base = NULL;
    WEIR_TRY(weir_ext_window_map(op->window, op->peer, &base));
    op->kind = base ? WEIR_EXT_STORE : WEIR_EXT_SIGNAL;
    op->buffer = base ? base + op->offset : NULL;
    return WEIR_OK;
}

static bool is_put(const weir_ext_op_t *op)
{
    return op->kind == WEIR_EXT_PUT || op->kind == WEIR_EXT_SIGNAL || op->kind == WEIR_EXT_STORE;
}

/* The target itself keeps the accesses to one window in order. */
static bool must_follow_last_put(const peer_queue_t *queue, const weir_ext_op_t *op)
{
    return op->kind == WEIR_EXT_SEND || op->kind == WEIR_EXT_STORE ||
           (is_put(op) && op->window != queue->last_window);
}

static weir_status_t post_op(const peer_queue_t *queue, work_t *work, weir_stream_t *stream,
                             weir_threshold_t *trigger)
{
    weir_ext_op_t *op = &work->op;
    if (work->vector) {
        op->buffer = vector_buffer(work->vector);
        op->pack = vector_pack;
    }
    if (work->vector && op->kind == WEIR_EXT_PUT)
        WEIR_TRY(convert_inline_put(op));
    if (trigger) {
        WEIR_TRY(counter_take(trigger));
        op->triggers[0] = *trigger;
    }
    if (must_follow_last_put(queue, op))
        op->triggers[1] = (weir_threshold_t){queue->done, queue->last_put};
    op->done = (weir_threshold_t){queue->done, queue->posted + 1};
    return weir_ext_op_post(op, stream);
}

static void append(peer_queue_t *queue, queue_entry_t *entry)
{
    const weir_ext_op_t *op = &entry->work.op;
    const uint64_t number = ++queue->posted;
    if (is_put(op)) {
        queue->last_put = number;
        queue->last_window = op->kind == WEIR_EXT_STORE ? NULL : op->window;
    }
    if (op->uses_gpu)
        queue->last_on_gpu = number;
    if (!queue->first_unstarted)
        queue->first_unstarted = entry;
    weir_list_append(&queue->entries, &entry->link);
    if (!weir_link_is_listed(&queue->link))
        weir_list_append(&queues.busy, &queue->link);
    if (op->triggers[0].word)
        hurry(queue, number);
    advance(queue);
}

weir_status_t queue_post(const char *function, work_t *work, weir_stream_t *stream,
                         weir_threshold_t *trigger)
{
    peer_queue_t *queue = queue_of(work);
    queue_entry_t *entry = malloc(sizeof *entry);
    if (!entry)
        return weir_fail_memory("a request");
    *entry = (queue_entry_t){.work = *work};
    weir_ext_op_t *op = &entry->work.op;
    op->function = function;
    op->comm = queues.client.comm;
    const weir_status_t status = post_op(queue, &entry->work, stream, trigger);
    weir_ext_lock();
    if (op->is_posted) {
        work->op.done = op->done;
        work->vector = NULL;
        append(queue, entry);
    } else {
        release_counter(op->triggers[0]);
        free(entry);
    }
    weir_ext_unlock();
    return status;
}

/* Waiting -------------------------------------------------------------------------------------- */

static bool is_reached(void *threshold)
{
    return weir_threshold_is_reached(*(const weir_threshold_t *)threshold);
}

static void await_entries(const peer_queue_t *queue, uint64_t last)
{
    weir_list_for_each (link, &queue->entries) {
        if (op_at(link)->done.value > last)
            break;
        weir_ext_op_mark_awaited(op_at(link));
    }
    weir_ext_await_locked(is_reached, &(weir_threshold_t){queue->done, last});
}

weir_status_t queue_await(const work_t *work)
{
    weir_ext_lock();
    await_entries(queue_of(work), work->op.done.value);
    const weir_error_t *own = work->op.truncation;
    const weir_status_t status = own && own->status ? weir_error_raise(own) : weir_ext_failure();
    weir_ext_unlock();
    return status;
}

void queues_await_window(const weir_window_t *window)
{
    weir_ext_lock();
    for (const peer_queue_t *queue = queues.all; queue < queues.all + queues.count; queue++) {
        uint64_t last = 0;
        weir_list_for_each (link, &queue->entries)
            if (op_at(link)->window == window)
                last = op_at(link)->done.value;
        await_entries(queue, last);
    }
    weir_ext_unlock();
}

/* Hang reports --------------------------------------------------------------------------------- */

void mp_private_name_notices(const uint32_t *notices)
{
    weir_ext_lock();
    queues.notices = notices;
    weir_ext_unlock();
}

static void describe_queue(size_t index, char *text, size_t room)
{
    static const char *const kinds[] = {
        [WEIR_EXT_SEND] = "send", [WEIR_EXT_RECV] = "receive", [WEIR_EXT_GET] = "get"};
    weir_link_t *first = weir_list_first(&queues.all[index].entries);
    if (!first) {
        snprintf(text, room, "a request with rank %zu", index / 2);
        return;
    }
    const weir_ext_op_t *op = op_at(first);
    const bool arrives = op->kind == WEIR_EXT_RECV || op->kind == WEIR_EXT_GET;
    snprintf(text, room, "a %s of %zu bytes %s rank %d (%s)%s",
             is_put(op) ? "put" : kinds[op->kind], op->bytes, arrives ? "from" : "to", op->peer,
             op->function,
             weir_threshold_is_reached(op->triggers[0])
                 ? ""
                 : ", which its stream or kernel has not reached");
}

static void describe(uint32_t detail, char *text, size_t room)
{
    const size_t counter = (detail - weir_ext_detail_of(counters())) / sizeof(counter_t);
    const size_t notifier = (detail - weir_ext_detail_of(queues.notices)) / sizeof *queues.notices;
    if (counter < POOL_COUNTERS)
        snprintf(text, room, "a kernel to call signal on a request's descriptor");
    else if (counter < POOL_COUNTERS + queues.count)
        describe_queue(counter - POOL_COUNTERS, text, room);
    else if (queues.notices && notifier < queues.count / 2)
        snprintf(text, room, "a notice that rank %zu is ready", notifier);
    else
        snprintf(text, room, "the word whose address ends in %08" PRIx32, detail);
}

/* Opening and closing -------------------------------------------------------------------------- */

static void forget_queues(void)
{
    free(queues.all);
    memset(&queues, 0, sizeof queues);
}

weir_status_t queues_open(weir_comm_t *comm, const weir_stream_t *stream)
{
    int ranks = 0;
    weir_comm_size(comm, &ranks);
    queues.count = 2 * (size_t)ranks;
    queues.all = calloc(queues.count, sizeof *queues.all);
    queues.client =
        (weir_ext_client_t){.comm = comm,
                            .poll = poll_queues,
                            .describe = describe,
                            .release_counter = release_counter,
                            .counter_bytes = (POOL_COUNTERS + queues.count) * sizeof(counter_t)};
    const weir_status_t status =
        queues.all ? weir_ext_attach(&queues.client, stream) : weir_fail_memory("the queues");
    if (status != WEIR_OK) {
        forget_queues();
        return status;
    }
    for (uint32_t i = 0; i < POOL_COUNTERS; i++)
        queues.free_counters[queues.free_count++] = i;
    for (size_t i = 0; i < queues.count; i++)
        queues.all[i].done = counters()[POOL_COUNTERS + i].words;
    return WEIR_OK;
}

/* The GPU is idle, so work that has not been triggered never will be. */
static bool has_sent_all(void *unused)
{
    (void)unused;
    bool is_sending = false;
    weir_list_for_each (link, &queues.busy) {
        const queue_entry_t *unstarted = queue_at(link)->first_unstarted;
        weir_ext_op_t *first = op_at(weir_list_first(&queue_at(link)->entries));
        if (first->kind == WEIR_EXT_RECV)
            continue;
        is_sending = true;
        weir_ext_wait_begin(&first->wait, first->done.word);
        if (unstarted && !weir_threshold_is_reached(unstarted->work.op.triggers[0]))
            weir_ext_fail(weir_fail(WEIR_ERR_STATE, "no kernel has triggered a send to rank %d",
                                    first->peer));
    }
    return !is_sending;
}

static bool are_idle(void *unused)
{
    (void)unused;
    return weir_list_is_empty(&queues.busy);
}

void queues_close(void)
{
    if (!queues.all)
        return;
    weir_ext_sync_gpus();
    weir_ext_await(has_sent_all, NULL);
    weir_ext_comm_agree(queues.client.comm, WEIR_OK);
    weir_ext_lock();
    weir_list_for_each (busy, &queues.busy)
        weir_list_for_each (link, &queue_at(busy)->entries)
            if (op_at(link)->kind == WEIR_EXT_RECV)
                weir_ext_op_cancel(op_at(link));
    weir_ext_await_locked(are_idle, NULL);
    weir_ext_unlock();
    weir_ext_detach();
    forget_queues();
}
