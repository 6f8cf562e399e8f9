/*
 * A request is a send or a receive. Its phases are functions that run under the progress lock.
 *
 * `holders` counts references: the protocol's until the request is complete, the caller's until it
 * is awaited, and one for any stream, wait or CUDA work that still refers to it.
 */
#ifndef WEIR_P2P_REQUEST_H
#define WEIR_P2P_REQUEST_H

#include "base/counters.h"
#include "base/settings.h"
#include "comm/comm.h"
#include "comm/stream.h"
#include "gpu/op.h"
#include "p2p/wire.h"
#include "proxy/op.h"

typedef enum {
    WEIR_PHASE_NEXT,   /* the phase has changed */
    WEIR_PHASE_MOVED,  /* data moved; poll again */
    WEIR_PHASE_POLL,   /* nothing moved; poll again, once the request is started */
    WEIR_PHASE_PARKED, /* only an event can move the request on */
} weir_phase_result_t;

typedef weir_phase_result_t (*weir_phase_t)(weir_request_t *request);
typedef struct weir_incoming weir_incoming_t;

struct weir_request {
    /* Fixed by the call. */
    weir_comm_t *comm;
    weir_stream_t *stream; /* NULL for WEIR_NOW */
    char *buffer;
    size_t bytes;
    int peer, tag;
    bool sends, is_synchronous, starts_later;
    bool spins; /* its own CUDA stream moves the bytes, and may wait in a kernel */

    bool is_blocking; /* its caller waits for it, and polls meanwhile */
    bool is_exposed;  /* counted in weir_sends_exposed */
    bool is_reusable; /* from weir_request_reuse */
    weir_memory_kind_t memory_kind;
    const char *profiled_call; /* NULL unless the profile counts it */
    uint64_t called_at, returned_at;

    weir_phase_t phase;
    unsigned holders;
    bool is_complete, is_unawaited, is_listed_for_wait, wants_busy_poll, is_quarantined;
    bool has_reported, has_told_triggered, is_cancelled, has_path;
    weir_path_t path;
    weir_stream_t *awaited_on;
    weir_envelope_t envelope;
    size_t sent_bytes, copied_bytes;
    weir_progress_cb_t cb;
    weir_link_t comm_link, match_link, untold_link;
    uint64_t serial;
    uint64_t posted_recv; /* its word in the receive table, or 0 */
    weir_incoming_t *incoming;
    weir_trigger_t trigger;
    weir_gpu_op_t op;
    weir_staging_buf_t staging;
    uint64_t moment;     /* of the call: see gpu/registry.h */
    weir_range_t *range; /* around a send's buffer, which it holds; or NULL */
    /* A receive that reads the sender's buffer: that send's op slot. */
    const weir_op_slot_t *source;
    uint64_t source_generation;
    weir_cuda_work_t copy_work;
    weir_chan_t *chan; /* while its data cross the network */
    /* For GPUDirect RDMA: the buffer's allocation, the id of a GPU region that has it or 0, and its
     * place there. `gpu_region` is that region, held once the request is sure to use it. */
    uint64_t allocation;
    uint32_t gpu_region_id;
    char *in_gpu_region;
    weir_gpu_region_t *gpu_region;
    uint64_t deadline;
    /* For the watchdog. A waiter (a stream or a thread) has moved if any of its requests has. */
    uint64_t quiet_since, *waiter_moved_at, starts_before_wait;
    /* Timed as if awaited: the caller waits for any one of several requests. */
    bool is_watched;
    /* The communicator's child, not this request, reports stalls to the watchdog. */
    bool is_internal;
    /* A send has its CTS from another node, and has yet to open its slot channel. */
    bool has_target;
    /* A send to another node that has credit, and of which its receiver has yet to hear. */
    bool is_untold;
    /* The progress thread may have posted the request, so the MPI must make no CUDA call. */
    bool must_be_staged;
    /* It stands for a call in a graph, or is one replay of that: see p2p/graph/graph.h. */
    bool is_captured;
    bool has_no_captured_send; /* as its source has said */

    /* The rest is not zeroed. The phase that needs a field sets it. */
    weir_xfer_desc_t desc;
    weir_proxy_op_t proxy_op;
    uint64_t offset; /* in the registration */
    weir_net_target_t target;
};

/* Without a stream each copy costs a launch, so zero-copy pays sooner. */
static inline uint64_t weir_zcopy_min(bool is_now)
{
    return weir_settings.single_copy_min / (is_now ? 4 : 1);
}

static inline weir_end_t weir_request_end(const weir_request_t *request)
{
    const weir_gpu_t *gpu = request->op.gpu;
    return (weir_end_t){request->op.handle, request->moment, gpu ? (uint8_t)gpu->index : 0,
                        request->spins, request->op.uses_copy_engine};
}

static inline uint64_t weir_request_registration(const weir_request_t *send)
{
    return send->range ? send->range->id : 0;
}

/* request.c ------------------------------------------------------------------------------------ */

/* Waits, dropping the lock, until `count` op slots are free. */
void weir_await_op_slots(bool pinned, size_t count);

/* Sets a pinned op slot aside for the requests of a graph, or gives some back. */
weir_status_t weir_op_slots_reserve(void);
void weir_op_slots_unreserve(long count);

/* Adds the request to its communicator, with an op slot if it needs one. May drop the lock. On
 * success the caller and the protocol each hold the request. */
weir_status_t weir_request_admit(weir_request_t *request);

/* Runs the phases as far as they go. Returns whether data moved. */
bool weir_request_advance(weir_request_t *request);

static inline weir_phase_result_t weir_request_enter(weir_request_t *request, weir_phase_t phase)
{
    request->phase = phase;
    return WEIR_PHASE_NEXT;
}

/* Call once the request is triggered. */
void weir_request_start(weir_request_t *request);

/* Whether its kernel is done. If an abort has taken back the buffer that it read, it is not. */
bool weir_request_has_moved(const weir_request_t *request);

/* Frees a request that has not been admitted. */
void weir_request_discard(weir_request_t *request);

/* Phases that both sides share. */
weir_phase_result_t weir_request_complete(weir_request_t *request);
weir_phase_result_t weir_request_await_kernel(weir_request_t *request);
weir_phase_result_t weir_request_run_proxy_op(weir_request_t *request);

/* Whether the buffer is the caller's again, and the envelope final. */
bool weir_request_is_settled(const weir_request_t *request);

/* Whether a kernel on the GPU could await it without waiting, as far as the CPU can see. */
bool weir_request_can_finish(weir_request_t *request, const weir_gpu_t *gpu);

/* `stream`, if not NULL, gets any error. The wait takes over the caller's reference. */
void weir_request_mark_awaited(weir_request_t *request, weir_stream_t *stream);
void weir_request_report_late(weir_request_t *request);

/* Returns the request's status, and makes the detail this thread's error text. */
weir_status_t weir_request_raise(const weir_request_t *request);

/* Quarantines the request: its resources stay out of use until no rank's kernels can touch them. */
void weir_request_abort(weir_request_t *request);
void weir_request_end_quarantine(weir_request_t *request);

void weir_request_release(weir_request_t *request);

/* Like malloc, for a request that is then marked reusable. */
weir_request_t *weir_request_reuse(void);

/* path.c --------------------------------------------------------------------------------------- */

weir_path_t weir_path_of_desc(const weir_xfer_desc_t *desc);
void weir_request_take_path(weir_request_t *request, weir_path_t path);

/* Of a complete request. NULL if it moved no data. */
const char *weir_request_path_name(const weir_request_t *request);
void weir_request_count_in_profile(const weir_request_t *request);

/* network.c: the data of a message between nodes ----------------------------------------------- */

/* Whether it is too long to be eager, and GPUDirect RDMA may reach its peer. */
bool weir_request_suits_adapter(const weir_request_t *request);

/* In the call, without the lock: makes the trial, and with WEIR_IPC_CACHE a GPU region. */
void weir_request_prepare_gpudirect(weir_request_t *request, const weir_memory_t *memory);

/* Before the request begins: notes the GPU region around its buffer, which a send then holds. */
void weir_request_find_gpu_region(weir_request_t *request);
void weir_request_hold_gpu_region(weir_request_t *request);

/* Whether the network takes the GPU buffer without staging. */
bool weir_request_is_gpu_direct(const weir_request_t *request);

/* Opens this side of a slot channel, by `desc`, and takes its path. Sets a receive's `target`, and
 * uses a send's. */
weir_phase_result_t weir_request_open_channel(weir_request_t *request, weir_peer_t *peer);

/* On an abort: returns the phase that ends the request. */
weir_phase_t weir_request_stop_channel(weir_request_t *request);

/* drain.c: the last phase of an aborted request ------------------------------------------------ */

weir_phase_result_t weir_request_drain(weir_request_t *request);

/* cancel.c ------------------------------------------------------------------------------------- */

void weir_request_cancel(weir_request_t *request);
void weir_incoming_cancel(weir_comm_t *comm, const weir_wire_number_t *about);
void weir_send_cancelled(const weir_wire_number_t *about);

/* send.c --------------------------------------------------------------------------------------- */

/* Incomplete sends of host memory within the node, which keep this CPU or the receiver's busy. */
extern size_t weir_sends_exposed;

/* Sends host memory with no request, if it is small and there is credit. */
bool weir_send_at_once(weir_comm_t *comm, const void *buffer, size_t bytes, int peer, int tag);
void weir_send_begin(weir_request_t *send);
void weir_send_handle_cts(const weir_wire_cts_t *cts);

/* Gives credit that has come back to the sends that have yet to be triggered. */
void weir_send_share_credit(weir_peer_t *peer);

/* receive.c ------------------------------------------------------------------------------------ */

void weir_receive_begin(weir_request_t *receive);
void weir_receive_matched(weir_request_t *receive, weir_incoming_t *incoming);
void weir_receive_at_once(weir_request_t *receive, const weir_wire_t *head, const void *payload,
                          size_t bytes);
/* Notes that the receive reads the buffer of the peer's send. */
void weir_receive_take_zcopy(weir_request_t *receive, const weir_peer_t *peer,
                             weir_op_handle_t send);
void weir_receive_set_envelope(weir_request_t *receive, int source, int tag, size_t sent_bytes);

/* incoming.c ----------------------------------------------------------------------------------- */

void weir_incoming_eager(weir_comm_t *comm, const weir_wire_t *head, const void *payload,
                         size_t bytes);
void weir_incoming_rts(weir_comm_t *comm, const weir_wire_rts_t *rts);
void weir_incoming_triggered(weir_peer_t *peer, uint64_t id, const void *payload);
bool weir_incoming_is_triggered(const weir_incoming_t *incoming);
void weir_incoming_free(weir_incoming_t *incoming);

/* sender_match.c ------------------------------------------------------------------------------- */

void weir_recv_publish(weir_request_t *receive);
void weir_recv_withdraw(weir_request_t *receive);
void weir_recv_matched_by_sender(const weir_wire_matched_t *matched);

bool weir_sender_match(weir_request_t *send);

#endif
