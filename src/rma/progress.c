/*
 * A window's progress callback. It makes the accesses that peers ask for, in order within each
 * queue: every origin has one queue for its host calls, and one for its kernels. It also forwards
 * the commands that this rank's kernels have pushed to the FIFO.
 */
#include "proxy/fifo.h"
#include "rma/window.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <weir/detail/protocol.h>

typedef enum { STAGE_TRIGGER, STAGE_ACCESS, STAGE_END } stage_t;

typedef struct {
    weir_link_t link;
    weir_window_am_t am;
    stage_t stage;
    uint64_t word;
    weir_request_t *requests[2];
} remote_op_t;

struct weir_window_queue {
    weir_link_t link, ops;
};

static void post(weir_window_t *window, weir_internal_msg_t msg, weir_request_t **request)
{
    weir_comm_check(window->child.comm, weir_internal_msg_post(window->child.comm, &msg, request));
}

void weir_window_tell(weir_window_t *window, int rank, weir_window_am_t am)
{
    weir_child_send(&window->child, rank, &am, sizeof am);
    weir_peer_wake(weir_comm_peer(window->child.comm, rank));
}

static int data_tag(const weir_window_t *window, const weir_window_am_t *am)
{
    return weir_window_tag(window, am->from_kernel ? WEIR_WINDOW_KERNEL_DATA : WEIR_WINDOW_DATA);
}

/* Serving -------------------------------------------------------------------------------------- */

/* A word reaches GPU memory as a message from this rank to itself. */
static void signal_gpu(weir_window_t *window, remote_op_t *op, char *word)
{
    const int rank = window->child.comm->rank;
    const int tag = weir_window_tag(window, WEIR_WINDOW_OWN_WORD);
    const weir_window_am_t *am = &op->am;
    weir_word_set(&op->word, am->bytes, am->value);
    post(window, (weir_internal_msg_t){false, word, am->bytes, rank, tag, window->owner_gpu},
         &op->requests[0]);
    post(window, (weir_internal_msg_t){true, &op->word, am->bytes, rank, tag, NULL},
         &op->requests[1]);
}

static void make_access(weir_window_t *window, remote_op_t *op, int source)
{
    const weir_window_am_t *am = &op->am;
    char *place = am->bytes ? window->base + am->offset : NULL;
    weir_gpu_t *gpu = am->bytes ? window->owner_gpu : NULL;
    const bool sends = am->kind == WEIR_GET;
    const int reply = am->from_kernel ? WEIR_WINDOW_KERNEL_REPLY : WEIR_WINDOW_REPLY;
    const int tag = sends ? weir_window_tag(window, reply) : data_tag(window, am);
    if (am->kind != WEIR_SIGNAL)
        post(window, (weir_internal_msg_t){sends, place, am->bytes, source, tag, gpu},
             op->requests);
    else if (gpu)
        signal_gpu(window, op, place);
    else
        weir_word_set(place, am->bytes, am->value);
}

/* Returns whether the op has ended. */
static bool advance(weir_window_t *window, remote_op_t *op, int source)
{
    for (;; op->stage++) {
        if (!weir_internal_msg_finish(&op->requests[0]) ||
            !weir_internal_msg_finish(&op->requests[1]))
            return false;
        if (op->stage == STAGE_END || !weir_comm_is_open(window->child.comm))
            return true;
        if (op->stage == STAGE_ACCESS && window->owner_gpu && !weir_op_slots_free(true))
            return false;
        if (op->stage == STAGE_ACCESS)
            make_access(window, op, source);
        else if (op->am.has_trigger)
            post(window,
                 (weir_internal_msg_t){false, NULL, 0, source, data_tag(window, &op->am), NULL},
                 op->requests);
    }
}

static bool serve_queue(weir_window_t *window, weir_window_queue_t *queue)
{
    const int source = (int)((queue - window->queues) / 2);
    bool moved = false;
    for (weir_link_t *link; (link = weir_list_first(&queue->ops)); moved = true) {
        remote_op_t *op = weir_container_of(link, remote_op_t, link);
        if (!advance(window, op, source))
            return moved;
        weir_list_pop(&queue->ops);
        free(op);
    }
    weir_list_remove(&queue->link);
    return moved;
}

static void receive_am(weir_comm_child_t *child, int source, const void *text, size_t bytes)
{
    weir_window_t *window = weir_container_of(child, weir_window_t, child);
    remote_op_t *op = calloc(1, sizeof *op);
    if (!op) {
        weir_comm_fail(child->comm, weir_fail_memory("an access"));
        return;
    }
    memcpy(&op->am, text, bytes);
    weir_window_queue_t *queue = &window->queues[2 * source + op->am.from_kernel];
    weir_list_append(&queue->ops, &op->link);
    if (!weir_link_is_listed(&queue->link))
        weir_list_append(&window->busy_queues, &queue->link);
}

/* This rank's kernels -------------------------------------------------------------------------- */

static weir_proxy_cmd_t *next_cmd(const weir_window_t *window)
{
    weir_window_page_t *page = window->polled_page;
    if (!page || !weir_comm_is_open(window->child.comm))
        return NULL;
    return weir_fifo_peek(weir_window_fifo(page));
}

/* Even a signal sends a message, since flow control then keeps a kernel from flooding its peer. */
static void send_cmd(weir_window_t *window, weir_proxy_cmd_t *next)
{
    const weir_window_am_t am = {next->offset,        next->bytes,
                                 next->value,         (uint8_t)next->kind,
                                 .from_kernel = true, .has_trigger = next->kind == WEIR_SIGNAL};
    weir_window_tell(window, next->peer, am);
    post(window,
         (weir_internal_msg_t){true, next->data, am.has_trigger ? 0 : am.bytes, next->peer,
                               data_tag(window, &am), NULL},
         &window->cmd_request);
    window->is_cmd_sent = true;
}

static bool pass_cmds(weir_window_t *window)
{
    bool moved = false;
    for (weir_proxy_cmd_t *next;
         weir_internal_msg_finish(&window->cmd_request) && (next = next_cmd(window));
         moved = true) {
        if (!window->is_cmd_sent) {
            send_cmd(window, next);
            continue;
        }
        window->is_cmd_sent = false;
        weir_fifo_pop(weir_window_fifo(window->polled_page));
    }
    return moved;
}

void weir_window_ask_for_echo(weir_window_t *window, int rank, weir_request_t **request)
{
    weir_window_tell(window, rank, (weir_window_am_t){.kind = WEIR_GET, .from_kernel = true});
    post(window,
         (weir_internal_msg_t){false, NULL, 0, rank,
                               weir_window_tag(window, WEIR_WINDOW_KERNEL_REPLY), NULL},
         request);
}

static void report_refusal(weir_window_t *window)
{
    weir_window_page_t *page = window->polled_page;
    if (!page || !weir_load_acquire(&page->refused))
        return;
    weir_error_keep(&window->child.comm->paired->late_error,
                    weir_fail(WEIR_ERR_ARGUMENT,
                              "a kernel's access to %" PRIu64 " bytes at offset %" PRIu64
                              " of rank %d was refused: they lie outside its window or the GPU's "
                              "reach, or are not an aligned word",
                              weir_load(&page->refused_bytes), weir_load(&page->refused_offset),
                              (int)weir_load(&page->refused_peer)));
    weir_store(&page->refused, 0);
}

/* The progress callback ------------------------------------------------------------------------ */

void weir_window_update_busy_poll(weir_window_t *window)
{
    weir_progress_set_busy_poll(&window->wants_busy_poll,
                                !weir_list_is_empty(&window->busy_queues) ||
                                    (window->expects_ams && weir_comm_is_open(window->child.comm)));
}

static bool poll_window(weir_progress_cb_t *cb)
{
    weir_window_t *window = weir_container_of(cb, weir_window_t, cb);
    bool moved = pass_cmds(window);
    weir_list_for_each (link, &window->busy_queues)
        moved |= serve_queue(window, weir_container_of(link, weir_window_queue_t, link));
    report_refusal(window);
    weir_window_update_busy_poll(window);
    return moved;
}

static bool is_sending(weir_comm_child_t *child)
{
    return !weir_window_has_passed_cmds(weir_container_of(child, weir_window_t, child));
}

/* `detail` is the awaited word's offset divided by 4. */
static void describe(weir_comm_child_t *child, bool by_kernel, uint32_t detail, char *text,
                     size_t capacity)
{
    const weir_window_t *window = weir_container_of(child, weir_window_t, child);
    if (window->awaited_target && !by_kernel)
        snprintf(text, capacity, "an access to the window of rank %d (WEIR_NOW)",
                 (int)(window->awaited_target - window->targets));
    else
        snprintf(text, capacity, "the word at offset %" PRIu64 " of window %u (%s)",
                 4 * (uint64_t)detail, child->am_id, by_kernel ? "in a kernel" : "on the CPU");
}

/* Other nodes cannot wake the progress thread, so a window that spans nodes keeps it polling. */
weir_status_t weir_window_serve(weir_window_t *window, weir_comm_t *internal, uint32_t am_id)
{
    static const weir_child_ops_t ops = {
        .receive_am = receive_am, .is_sending = is_sending, .describe = describe};
    window->queues = calloc(2 * (size_t)internal->size, sizeof *window->queues);
    if (!window->queues)
        return weir_fail_memory("a window");
    for (int rank = 0; rank < internal->size; rank++)
        window->expects_ams |= !weir_peer_is_local(weir_comm_peer(internal, rank));
    weir_child_attach(&window->child, internal, am_id, &ops);
    window->child.heartbeat = window->polled_page ? &window->polled_page->heartbeat : NULL;
    internal->objects++;
    if (window->owner_gpu)
        window->owner_gpu->windows++;
    window->cb.poll = poll_window;
    weir_progress_cb_add_passive(&window->cb);
    weir_window_update_busy_poll(window);
    return WEIR_OK;
}

bool weir_window_has_passed_cmds(void *arg)
{
    weir_window_t *window = arg;
    return weir_internal_msg_finish(&window->cmd_request) && !next_cmd(window);
}

static bool has_open_message(const weir_window_t *window)
{
    weir_list_for_each (link, &window->child.comm->requests) {
        const weir_request_t *request = weir_container_of(link, weir_request_t, comm_link);
        if (!request->is_complete && request->tag >= weir_window_tag(window, WEIR_WINDOW_DATA) &&
            request->tag <= weir_window_tag(window, WEIR_WINDOW_OWN_WORD))
            return true;
    }
    return false;
}

/* It polls the window itself, as after MPI_Finalize nothing else does. */
bool weir_window_is_idle(void *arg)
{
    weir_window_t *window = arg;
    poll_window(&window->cb);
    return weir_list_is_empty(&window->busy_queues) && !has_open_message(window);
}

void weir_window_stop_serving(weir_window_t *window)
{
    if (!window->queues)
        return;
    weir_list_remove(&window->cb.link);
    weir_progress_set_busy_poll(&window->wants_busy_poll, false);
    weir_child_detach(&window->child);
    window->child.comm->objects--;
    if (window->owner_gpu)
        window->owner_gpu->windows--;
    free(window->queues);
}
