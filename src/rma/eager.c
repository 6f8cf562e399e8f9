/*
 * The origin's side of eager puts, in which data and signal are one active message. Kernels push
 * them to the window's FIFO, and the CPU sends those of host memory itself. Credit bounds what a
 * target holds.
 */
#include "base/sizes.h"
#include "profile/nvtx.h"
#include "proxy/fifo.h"
#include "rma/window.h"

#include <inttypes.h>

_Static_assert(sizeof(weir_wire_t) + sizeof(weir_window_am_t) + WEIR_EAGER_PUT_BYTES <=
                   WEIR_NET_AM_MAX_BYTES,
               "between nodes, an eager put is one message");
_Static_assert(sizeof(weir_wire_t) + sizeof(weir_window_am_t) + WEIR_EAGER_BYTES <=
                   WEIR_AM_MAX_BYTES,
               "in a node, each part of it is");

static bool is_open(const weir_window_t *window)
{
    return weir_comm_is_open(window->child.comm);
}

/* Sending -------------------------------------------------------------------------------------- */

/* In MPI_Finalize a peer may have stopped returning credit, and what is left to send is bounded. */
bool weir_window_send_put(weir_window_t *window, const weir_put_cmd_t *put, const char *data)
{
    weir_target_t *target = window->peers[put->peer].target;
    const uint64_t most = weir_peer_is_local(weir_comm_peer(window->child.comm, put->peer))
                              ? (uint64_t)WEIR_EAGER_BYTES
                              : (uint64_t)WEIR_EAGER_PUT_BYTES;
    const uint64_t parts = weir_max(weir_divide_up(put->bytes, most), 1);
    const uint64_t cost = put->bytes + parts * WEIR_WINDOW_COST_OF_A_PUT;
    if (target->credit_used - target->credit_back + cost > WEIR_WINDOW_CREDIT &&
        !weir_comms_are_winding_up())
        return false;
    target->credit_used += cost;
    target->needs_flush = true;
    for (uint64_t part = 0, done = 0; part < parts; part++, done += most) {
        const bool is_last = part == parts - 1;
        const weir_window_am_t am = {.type = WEIR_WINDOW_EAGER_PUT,
                                     .offset = put->offset + done,
                                     .bytes = weir_min(put->bytes - done, most),
                                     .value = put->value,
                                     .signal_offset = put->signal_offset,
                                     .signal_op = is_last ? (uint8_t)put->signal_op : 0,
                                     .turn = put->turn,
                                     .is_continued = !is_last};
        weir_window_send(window, put->peer, &am, am.bytes ? data + done : NULL);
    }
    return true;
}

void weir_window_take_credit(weir_window_t *window, int rank, uint64_t credit)
{
    weir_target_t *target = window->peers[rank].target;
    target->credit_back += credit;
    if (window->polled_page)
        weir_store(&weir_window_answers(window->polled_page, rank)->credit, target->credit_back);
}

/* Turns ---------------------------------------------------------------------------------------- */

static bool is_untriggered_on_other_stream(const weir_window_t *window, int rank, uint32_t stream)
{
    weir_list_for_each (link, &window->child.comm->requests) {
        const weir_request_t *request = weir_container_of(link, weir_request_t, comm_link);
        if (weir_window_has_request(window, request) && request->peer == rank &&
            !request->op.is_started && !(request->stream && request->stream->id == stream))
            return true;
    }
    return false;
}

/* An eager put that waited at its target for another stream would hold up all behind it, and could
 * use up the credit that this other stream needs. */
bool weir_window_may_be_eager(weir_window_t *window, int rank, const weir_stream_t *stream)
{
    weir_target_t *target = window->peers[rank].target;
    const uint32_t id = stream ? stream->id : 0;
    if ((stream && stream->queue.is_per_thread) || (target->unsent && target->unsent_on != id))
        return false;
    if (!target->rendezvous_on || target->rendezvous_on == id)
        return true;
    if (is_untriggered_on_other_stream(window, rank, id))
        return false;
    target->rendezvous_on = id;
    return true;
}

void weir_window_note_rendezvous(weir_window_t *window, int rank, const weir_stream_t *stream)
{
    uint32_t *on = &window->peers[rank].target->rendezvous_on;
    if (stream)
        *on = (*on && *on != stream->id) || stream->queue.is_per_thread ? WEIR_SEVERAL_STREAMS
                                                                        : stream->id;
}

/* The credit that a push awaits leaves out what users' kernels have yet to send. So the CPU's check
 * remains the one that bounds the target's memory. */
weir_push_t weir_window_defer_put(weir_window_t *window, int rank, uint64_t bytes,
                                  const weir_stream_t *stream)
{
    weir_target_t *target = window->peers[rank].target;
    target->credit_deferred = (target->unsent ? target->credit_deferred : target->credit_used) +
                              bytes + WEIR_WINDOW_COST_OF_A_PUT;
    target->unsent++;
    target->unsent_on = stream->id;
    if (stream->gpu) {
        window->cmds_due++;
        window->has_used_fifo = true;
        weir_window_update_polling(window);
    }
    const bool has_credit = target->credit_deferred <= target->credit_back + WEIR_WINDOW_CREDIT;
    return (weir_push_t){++target->turns,
                         has_credit ? 0 : target->credit_deferred - WEIR_WINDOW_CREDIT};
}

/* The FIFO ------------------------------------------------------------------------------------- */

static weir_proxy_cmd_t *next_cmd(const weir_window_t *window)
{
    return window->polled_page && is_open(window)
               ? weir_fifo_peek(weir_window_fifo(window->polled_page))
               : NULL;
}

/* Only now is it known that the window's kernels depend on this CPU. */
static void ask_for_landing(weir_window_t *window, const weir_proxy_cmd_t *cmd)
{
    weir_window_send(window, cmd->peer,
                     &(weir_window_am_t){.type = WEIR_WINDOW_FLUSH, .value = cmd->stamp}, NULL);
    window->expects_ams = true;
}

static bool send_cmd(weir_window_t *window, weir_proxy_cmd_t *cmd)
{
    const weir_put_cmd_t put = {cmd->offset, cmd->bytes,     cmd->signal_offset, cmd->value,
                                cmd->turn,   cmd->signal_op, cmd->peer};
    weir_target_t *target = NULL;
    weir_comm_check(window->child.comm, weir_window_target(window, put.peer, &target));
    if (!target || !weir_window_send_put(window, &put, weir_cmd_data(cmd)))
        return false;
    WEIR_NVTX_MARK("proxy put peer=%d bytes=%" PRIu64 " window=%u", (int)put.peer,
                   (uint64_t)put.bytes, window->child.am_id);
    if (put.signal_op & WEIR_SIGNAL_OP_AWAITED)
        ask_for_landing(window, cmd);
    target->unsent -= put.turn != 0;
    window->cmds_due -= put.turn != 0;
    weir_fifo_pop_cells(weir_window_fifo(window->polled_page), weir_cmd_cells(put.bytes));
    return true;
}

/* Kernels may go on pushing, and credit comes back only between two calls. So this ends. */
bool weir_window_pass_cmds(weir_window_t *window)
{
    bool moved = false;
    weir_proxy_cmd_t *cmd = NULL;
    while ((cmd = next_cmd(window)) && send_cmd(window, cmd))
        moved = true;
    if (window->is_fifo_stuck && (moved || !cmd))
        weir_window_end_wait(window);
    window->is_fifo_stuck = cmd;
    if (cmd)
        weir_window_note_wait(window, cmd->peer);
    return moved;
}

/* A command may lie behind one that another kernel is still writing. */
bool weir_window_has_passed_cmds(void *arg)
{
    const weir_window_t *window = arg;
    const weir_window_page_t *page = window->polled_page;
    for (unsigned i = 0; page && is_open(window) && i < WEIR_WINDOW_FIFO_DEPTH; i++)
        if (weir_load(&page->cmds[i].stamp) > page->cmds_taken)
            return false;
    return true;
}

/* Flushes -------------------------------------------------------------------------------------- */

uint64_t weir_window_begin_flush(weir_window_t *window, int rank, bool takes_turn)
{
    weir_target_t *target = window->peers[rank].target;
    const weir_window_am_t am = {.type = WEIR_WINDOW_FLUSH,
                                 .turn = takes_turn ? ++target->turns : 0};
    if (is_open(window))
        weir_window_send(window, rank, &am, NULL);
    return ++target->flushes;
}

typedef struct {
    weir_window_t *window;
    int rank;
    uint64_t flush;
} wait_t;

static bool is_flushed(void *arg)
{
    const wait_t *wait = arg;
    weir_window_note_wait(wait->window, wait->rank);
    return wait->window->peers[wait->rank].target->flushes_done >= wait->flush ||
           !is_open(wait->window);
}

void weir_window_await_flush(weir_window_t *window, int rank, uint64_t flush)
{
    weir_progress_wait_without_cuda(is_flushed, &(wait_t){window, rank, flush});
    weir_window_end_wait(window);
}
