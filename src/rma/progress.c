/*
 * What moves a window on: peers' active messages, kernels' alert, and a progress callback. That
 * is listed only while the window has work, so an idle window costs a poll nothing.
 */
#include "rma/landing.h"
#include "rma/window.h"

#include <inttypes.h>
#include <stdio.h>

/* Active messages ------------------------------------------------------------------------------ */

void weir_window_send(weir_window_t *window, int rank, const weir_window_am_t *am, const void *data)
{
    const weir_comm_t *comm = window->child.comm;
    const struct {
        weir_wire_t wire;
        weir_window_am_t am;
    } head = {weir_wire_head(comm, rank, WEIR_WIRE_CHILD, (int)window->child.am_id), *am};
    weir_comm_tell(comm, rank, &head, sizeof head, data, data ? am->bytes : 0);
    weir_peer_wake(weir_comm_peer(comm, rank));
}

void weir_window_tell(weir_window_t *window, int rank, weir_window_am_t am)
{
    weir_target_t *target = NULL;
    weir_comm_check(window->child.comm, weir_window_target(window, rank, &target));
    if (!target)
        return;
    am.turn = ++target->turns;
    target->needs_flush = true;
    weir_window_send(window, rank, &am, NULL);
}

static void receive_am(weir_comm_child_t *child, int source, const void *text, size_t bytes)
{
    weir_window_t *window = weir_container_of(child, weir_window_t, child);
    const weir_window_am_t *am = text;
    (void)bytes;
    if (am->type == WEIR_WINDOW_CREDIT_BACK)
        weir_window_take_credit(window, source, am->value);
    else if (am->type == WEIR_WINDOW_FLUSHED && am->value)
        weir_store(&weir_window_answers(window->polled_page, source)->cmds_landed, am->value);
    else if (am->type == WEIR_WINDOW_FLUSHED)
        window->peers[source].target->flushes_done++;
    else
        weir_comm_check(child->comm, weir_window_take_access(window, source, am));
}

/* Polling -------------------------------------------------------------------------------------- */

/* An alert wakes no thread, so this keeps the progress thread from sleeping beyond a tick. */
static void set_pending(weir_window_t *window, bool is_pending)
{
    weir_progress_count_pending(is_pending - window->is_pending);
    window->is_pending = is_pending;
}

void weir_window_update_polling(weir_window_t *window)
{
    const bool is_open = weir_comm_is_open(window->child.comm);
    const bool has_work = !weir_list_is_empty(&window->busy_origins) ||
                          (is_open && (window->cmds_due || window->is_fifo_stuck));
    if (has_work)
        weir_progress_cb_add(&window->cb);
    else
        weir_list_remove(&window->cb.link);
    weir_progress_set_busy_poll(&window->wants_busy_poll,
                                has_work || (is_open && window->expects_ams));
    set_pending(window, is_open && window->may_push_adds);
}

static bool poll_window(weir_progress_cb_t *cb)
{
    weir_window_t *window = weir_container_of(cb, weir_window_t, cb);
    bool moved = weir_window_pass_cmds(window);
    moved |= weir_window_serve(window);
    weir_window_update_polling(window);
    return moved;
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

static void on_raise(weir_alert_t *alert)
{
    weir_window_t *window = weir_container_of(alert, weir_window_t, alert);
    weir_window_pass_cmds(window);
    report_refusal(window);
    const uint64_t lost_peer = weir_load(&window->polled_page->lost_peer);
    if (lost_peer && weir_comm_is_open(window->child.comm))
        weir_comm_fail(window->child.comm, weir_doorbell_fail((int)lost_peer - 1));
    weir_window_update_polling(window);
}

void weir_window_add_alert(weir_window_t *window)
{
    weir_alert_add(&window->alert);
    weir_store(&window->polled_page->alert, weir_gpu_address(window->gpu, window->alert.word));
}

/* The communicator's calls --------------------------------------------------------------------- */

static weir_window_t *window_of(weir_comm_child_t *child)
{
    return weir_container_of(child, weir_window_t, child);
}

static void on_abort(weir_comm_child_t *child)
{
    weir_window_update_polling(window_of(child));
}

static bool is_sending(weir_comm_child_t *child)
{
    weir_window_t *window = window_of(child);
    return !weir_window_has_passed_cmds(window) ||
           !weir_landing_has_passed(window->owner_gpu, window->serial);
}

/* Another thread's wait on the window may have ended, and stopped the watchdog's timer. */
void weir_window_note_wait(weir_window_t *window, int rank)
{
    if (window->child.is_waiting)
        return;
    weir_child_set_waiting(&window->child, true, 0);
    window->awaited_peer = &window->peers[rank];
}

void weir_window_end_wait(weir_window_t *window)
{
    weir_child_set_waiting(&window->child, false, 0);
    window->awaited_peer = NULL;
}

/* `detail` is the awaited word's offset divided by 4, or that of a push. */
static void describe(weir_comm_child_t *child, bool by_kernel, uint32_t detail, char *text,
                     size_t capacity)
{
    const weir_window_t *window = window_of(child);
    const uint32_t pushed_to = WEIR_PUSH_DETAIL(detail);
    if (by_kernel ? pushed_to < (uint32_t)child->comm->size : window->awaited_peer != NULL)
        snprintf(text, capacity, "an access to the window of rank %d",
                 by_kernel ? (int)pushed_to : (int)(window->awaited_peer - window->peers));
    else
        snprintf(text, capacity, "the word at offset %" PRIu64 " of window %u (%s)",
                 4 * (uint64_t)detail, child->am_id, by_kernel ? "in a kernel" : "on the CPU");
}

/* Beginning and ending ------------------------------------------------------------------------- */

/* Other nodes cannot wake the progress thread, so a window that spans nodes keeps it polling. */
void weir_window_begin_serving(weir_window_t *window, weir_comm_t *internal, uint32_t am_id)
{
    static const weir_child_ops_t ops = {.abort = on_abort,
                                         .receive_am = receive_am,
                                         .is_sending = is_sending,
                                         .describe = describe};
    window->cb.poll = poll_window;
    window->alert.on_raise = on_raise;
    window->expects_ams = window->net;
    weir_child_attach(&window->child, internal, am_id, &ops);
    window->child.heartbeat = window->polled_page ? &window->polled_page->heartbeat : NULL;
    internal->objects++;
    if (window->owner_gpu)
        window->owner_gpu->windows++;
    weir_window_update_polling(window);
}

static bool has_open_message(const weir_window_t *window)
{
    weir_list_for_each (link, &window->child.comm->requests)
        if (weir_window_has_request(window, weir_container_of(link, weir_request_t, comm_link)))
            return true;
    return false;
}

/* It polls the window itself, as after MPI_Finalize nothing else does. */
bool weir_window_is_idle(void *arg)
{
    weir_window_t *window = arg;
    poll_window(&window->cb);
    report_refusal(window);
    return weir_list_is_empty(&window->busy_origins) && !has_open_message(window) &&
           weir_landing_has_passed(window->owner_gpu, window->serial);
}

void weir_window_stop_serving(weir_window_t *window)
{
    if (!window->cb.poll)
        return;
    weir_list_remove(&window->cb.link);
    weir_alert_remove(&window->alert);
    weir_progress_set_busy_poll(&window->wants_busy_poll, false);
    set_pending(window, false);
    weir_child_detach(&window->child);
    window->child.comm->objects--;
    if (window->owner_gpu)
        window->owner_gpu->windows--;
}
