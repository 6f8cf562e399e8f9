/*
 * A plan's messages are cut into chunks. All chunks from one rank to another form a connection,
 * with two slots in the receiver's memory. A round is one run of the plan, so a sender may be at
 * most two rounds ahead. A plan's mover is the GPU or the CPU that copies its chunks.
 *
 * Between two GPUs the sender stores into the receiver's slots, and each side has its own copy of
 * the flags, so that neither reads the other's memory. Where only the sender can map the other,
 * the flags lie in host memory.
 *
 * Between nodes each side has the slots and flags in its own host memory, and a slot channel in the
 * progress thread stands in for the other side. With GPUDirect RDMA its slots lie in GPU memory.
 * With the doorbell its flags do too, and its kernels need no slot channel.
 */
#ifndef WEIR_PLAN_PLAN_H
#define WEIR_PLAN_PLAN_H

#include "comm/exposure.h"
#include "comm/timer.h"
#include "doorbell/doorbell.h"
#include "mem/alloc.h"
#include "p2p/internal.h"
#include "plan/launch.h"
#include "plan/shape.h"
#include "proxy/alert.h"
#include "proxy/chan.h"
#include "proxy/stream_wait.h"

/* Where a connection's slots and flags are. The receiver decides, and tells the sender. */
typedef struct {
    bool slots_on_gpu, flags_on_gpu, same_gpu, uses_ll;
    bool sender_has_flags; /* a copy of its own */
    uint64_t slots, flags; /* offsets in the GPU area or the host area */
    weir_region_key_t host;
    weir_chan_address_t address; /* between nodes */
} weir_placement_t;

/* Each put has a cost, so chunks are merged into ranges of about this size. */
enum { WEIR_PLAN_RANGE_BYTES = 256 << 10 };

/* Of a connection. LL words save two fences and a read, but double the bytes. */
enum { WEIR_PLAN_MOST_BYTES_AS_LL = 256 << 10 };

/* Adjacent chunks that cross the network in one put. */
typedef struct {
    unsigned first_chunk, chunks;
    uint64_t offset, bytes; /* in a slot */
    /* The send buffer, if the range lies within one that a run reads in place. */
    const weir_gpu_region_t *source;
    uint64_t source_offset;
    /* Of a counted message, which is one range. Only its header and its elements travel. */
    uint64_t header_bytes, element_bytes;
} weir_chunk_range_t;

typedef struct weir_plan_conn {
    bool sends, has_counts;
    int peer;
    const struct weir_plan_conn *opposite; /* a sender's: what it receives from that peer, if any */
    const char *slots;                     /* in host memory, between nodes */
    weir_shape_t *shapes;                  /* during creation */
    size_t shape_count;
    size_t peers_shape_count; /* 0 if the peer has no such connection */
    uint64_t bytes;           /* of a slot */
    uint64_t payload;
    weir_memory_kind_t memory_kind; /* of the first message */
    unsigned first_chunk, chunks;
    weir_placement_t placement;
    weir_host_area_t peers_host;
    weir_import_t peers_gpu;
    uint64_t senders_flags; /* between two GPUs: their offset in the sender's GPU area */
    /* Between nodes. */
    bool has_doorbell;
    weir_chan_t *chan;
    weir_plan_chunk_flags_t *flags;
    weir_chunk_range_t *ranges;
    unsigned range_count;
    weir_gpu_region_t **sources; /* for each shape; NULL unless a run reads some in place */
    bool is_read_in_place;       /* the sender has `sources` */
    uint64_t rounds_asked;       /* the sender has asked for credit for so many */
} weir_plan_conn_t;

/* What a plan tells its counterpart on another rank. */
typedef struct {
    enum { WEIR_PLAN_AM_HELLO, WEIR_PLAN_AM_NEEDS_CREDIT } kind;
    uint32_t has_failed;
    uint64_t sends, receives; /* a hello's counts of messages, to that rank and from it */
    uint64_t rounds;          /* that need credit */
} weir_plan_am_t;

typedef struct weir_neighbour weir_neighbour_t;

/* The state of meet.c while the plan is being made. */
typedef struct {
    weir_neighbour_t *neighbours; /* by rank; NULL if this rank has failed before the meeting */
    size_t count, awaited;
    bool has_peer_failed;
} weir_meeting_t;

/* The start of the host area. */
typedef struct {
    _Alignas(64) uint64_t heartbeat;
    _Alignas(64) uint64_t stream_wait;
    _Alignas(64) uint64_t rounds_begun[2]; /* see weir_plan_alert_t */
    _Alignas(64) weir_plan_fault_t fault;
    uint64_t lost_pair; /* see weir_plan_flush_launch_t */
} weir_plan_page_t;

enum { WEIR_PLAN_START = 1, WEIR_PLAN_WAIT = 2, WEIR_PLAN_RUN = 3 };

/* What one argument of weir_plan_bind moves: a transfer, or a field of a halo. */
typedef struct {
    size_t argument;
    uint64_t low, bytes; /* the addresses that it touches, as the mover saw them at first */
    int64_t lead;        /* from the argument to the first of those */
    bool sends;
    uint32_t overlaps; /* the index of a buffer that it overlapped then, or its own */
    uint64_t id;       /* of its first allocation */
    uint64_t distance; /* while it is being bound, */
    bool is_elsewhere; /* and whether it then lies in another allocation */
} weir_plan_buffer_t;

/* Zeroed for the buffers that the plan was made with. */
typedef struct {
    unsigned count;
    weir_plan_shift_t *shifts;
    bool may_overlap;     /* in place of the plan's */
    bool has_other_cells; /* a reverse plan's targets may overlap in another way than at first */
} weir_plan_binding_t;

/* A start, a wait or a run. A stream's callback takes one of the plan's own, or else a copy. */
typedef struct {
    weir_plan_t *plan;
    unsigned phases;
    weir_plan_binding_t binding;
    bool is_used_once; /* so the callback frees it */
} weir_plan_call_t;

/* A reverse plan receives into memory of its own, and then combines that into its targets. */
typedef struct {
    weir_plan_combining_launch_t launch; /* with the addresses of the plan's mover */
    uint64_t units;
    weir_gpu_area_t on_gpu;
    char *on_host; /* the tables; and for the CPU, what is received */
} weir_plan_combining_t;

struct weir_plan {
    weir_comm_child_t child;
    weir_gpu_t *gpu; /* the mover; NULL for the CPU */
    weir_queue_t queue;
    unsigned most_blocks;
    bool spins, waits_in_stream;
    bool spans_nodes, has_doorbell; /* some connection has a slot channel, or a doorbell */
    bool keeps_proxy;
    /* Send and receive buffers may overlap, so in a single kernel one block could overwrite what
     * another has yet to send. */
    bool may_overlap;
    bool integers_overlap; /* the same, for counts and lists */
    bool is_halo, is_reverse, has_integers;
    /* It receives from each rank that it sends to, so it is never far ahead of a receiver. */
    bool is_symmetric;
    uint64_t payloads[2]; /* sent, and received */
    uint64_t handoffs;    /* a weir_plan_handoffs_t */
    weir_host_area_t host;
    weir_gpu_area_t device;
    weir_exposure_t *exposure; /* of `device` */
    weir_gpu_area_t net_slots; /* for GPUDirect RDMA */
    weir_gpu_region_t *net_slots_region;
    weir_doorbells_t doorbells;
    weir_gpu_area_t doorbell_area;
    weir_spin_words_t spin;
    weir_stream_wait_t stream_wait;
    weir_plan_conn_t *conns; /* the sending ones first */
    size_t conn_count;
    weir_plan_chunk_t *chunks; /* likewise */
    unsigned sends, receives;
    unsigned zcopy_conns;    /* those with `sources` */
    uint64_t zcopy_chunks;   /* the address of a run's table, if there are any */
    weir_plan_note_t *notes; /* one for each chunk */
    uint64_t gpu_notes;
    int64_t *offsets;
    weir_shape_t *shapes; /* in the program's memory, also for a reverse plan's receives */
    size_t shape_count;
    weir_plan_combining_t combining;
    weir_gpu_area_t for_kernels; /* users': the state of collectives, or of a plan that varies */
    bool is_for_collectives;

    /* Bindings. */
    weir_plan_buffer_t *buffers;
    weir_plan_buffer_t **by_address; /* room to sort them */
    size_t buffer_count, argument_count;
    uint64_t *arguments; /* the latest */
    weir_plan_binding_t binding;
    weir_plan_call_t calls[WEIR_PLAN_RUN + 1];
    atomic_long host_functions; /* enqueued on CUDA streams, less those that have ended */
    weir_host_area_t request;   /* see proxy.c */

    /* Guarded by the progress lock. */
    char name[WEIR_NAME_BYTES]; /* empty until the user sets it */
    weir_meeting_t meeting;
    weir_progress_cb_t cb; /* listed only while the plan has work for the CPU */
    weir_alert_t alert;    /* from its first capture or export on */
    weir_alert_t fault_alert;
    bool is_started, is_exported, wants_busy_poll;
    weir_gpu_set_t stream_gpus; /* of the CUDA streams that it has run on */
    uint64_t rounds_wanted, waits_enqueued, waits_released;
    bool serves_requests;
    unsigned chunks_served; /* of the current request */
};

static inline weir_plan_page_t *weir_plan_page(const weir_plan_t *plan)
{
    return (weir_plan_page_t *)(void *)plan->host.at;
}

static inline weir_peer_t *weir_plan_peer(const weir_plan_t *plan, const weir_plan_conn_t *conn)
{
    return plan->child.comm->members[conn->peer].peer;
}

static inline bool weir_plan_conn_is_loop(const weir_plan_t *plan, const weir_plan_conn_t *conn)
{
    return conn->peer == plan->child.comm->rank;
}

static inline weir_plan_alert_t weir_plan_alert(const weir_plan_t *plan)
{
    if (!plan->gpu || !plan->alert.word)
        return (weir_plan_alert_t){0};
    return (weir_plan_alert_t){weir_gpu_address(plan->gpu, plan->alert.word),
                               plan->host.address + offsetof(weir_plan_page_t, rounds_begun)};
}

static inline weir_status_t weir_plan_check_ordinary(const char *function, const weir_plan_t *plan)
{
    return plan->is_for_collectives
               ? weir_fail(WEIR_ERR_ARGUMENT, "%s: the plan is only for collectives in kernels",
                           function)
               : WEIR_OK;
}

/* create.c ------------------------------------------------------------------------------------- */

/* Transfers, which may be those of a halo; or else a plan to reverse. */
typedef struct {
    const char *function;
    size_t count;
    const weir_transfer_t *transfers;
    const weir_halo_t *halo;
    const weir_plan_t *forward;
    weir_type_t type;
    weir_op_t op;
    bool keeps_proxy; /* it is for kernels that cannot ring a doorbell */
} weir_plan_source_t;

/* Collective. `status` is that of the caller's own checks. */
weir_status_t weir_plan_make(const weir_plan_source_t *source, weir_status_t status,
                             weir_comm_t *comm, weir_plan_t **plan);

/* bind.c: without the progress lock ------------------------------------------------------------ */

/* Once the shapes and the mover are known. Also finds out what may overlap. */
weir_status_t weir_plan_list_buffers(weir_plan_t *plan);

/* Gives a call that lasts until a stream or a graph is done with it. */
weir_status_t weir_plan_keep_call(const weir_plan_call_t *call, weir_queue_t *queue,
                                  bool is_capturing, weir_plan_call_t **kept);

static inline bool weir_plan_call_varies(const weir_plan_call_t *call)
{
    return call->binding.count || call->plan->has_integers;
}

/* reverse.c and cells.c: without the progress lock --------------------------------------------- */

/* Makes the plan's shapes from those of the forward plan. */
weir_status_t weir_plan_mirror(const weir_plan_source_t *source, weir_plan_t *plan);

/* Allocates what a reverse plan receives into, and points the receives of `moved` there. */
weir_status_t weir_plan_open_combining(weir_plan_t *plan, weir_shape_t *moved);

/* Once the host area exists. */
weir_status_t weir_plan_describe_combining(weir_plan_t *plan);
void weir_plan_close_combining(weir_plan_t *plan);

/* The cells of some shapes, by address, with one more that ends the last's sources. A source counts
 * units, in the shapes' messages as they would lie in a slot. */
typedef struct {
    weir_plan_cell_t *cells;
    uint32_t *sources;
    uint32_t count, source_count;
    uint64_t cell_bytes;
} weir_plan_cells_t;

/* As a GPU sees them. Free both arrays, also after a failure. */
weir_status_t weir_plan_find_cells(const weir_shape_t *shapes, size_t count, unsigned unit,
                                   weir_plan_cells_t *found);

/* An address that the shapes name twice, or 0. It cannot see into device lists. */
weir_status_t weir_plan_find_repeat(const weir_shape_t *shapes, size_t count, uint64_t *address);

/* varying/launch.c ----------------------------------------------------------------------------- */

/* `kernel` is that of a plan which does not vary. */
weir_status_t weir_plan_launch_varying(const weir_plan_call_t *call, weir_queue_t *queue,
                                       weir_kernel_t kernel);
weir_status_t weir_plan_launch_combining(const weir_plan_call_t *call, weir_queue_t *queue);

/* export.c: without the progress lock ---------------------------------------------------------- */

/* From now on users' kernels may run the plan, and with `may_fault` report to it. */
weir_device_plan_t weir_plan_open_to_kernels(weir_plan_t *plan, bool may_fault);

/* host_mover.c --------------------------------------------------------------------------------- */

/* Each of these two returns at once, with or without the lock. */
bool weir_plan_try_on_cpu(const weir_plan_call_t *call, unsigned index);
void weir_plan_combine_on_cpu(const weir_plan_call_t *call);

/* Without the lock. */
void weir_plan_perform_on_cpu(const weir_plan_call_t *call);

/* fault.c: with the progress lock -------------------------------------------------------------- */

/* A fault aborts the communicator, at the next poll or check. */
void weir_plan_watch_for_faults(weir_plan_t *plan);
void weir_plan_check_for_fault(weir_plan_t *plan);

static inline uint64_t weir_plan_fault_address(const weir_plan_t *plan)
{
    return plan->host.address + offsetof(weir_plan_page_t, fault);
}

/* meet.c, match.c and place.c: with the neighbours, without the progress lock ------------------ */

/* Before the plan is attached, as it must then answer hellos. Not for a rank that has failed. */
weir_status_t weir_plan_list_neighbours(weir_plan_t *plan);

/* The steps of making a plan. A rank takes each even after an error, since its neighbours wait for
 * it, and keeps the first in *error for the agreement. They fail only by an abort. */
weir_status_t weir_plan_meet(weir_plan_t *plan);
void weir_plan_choose_chunks(const weir_plan_t *plan);
weir_status_t weir_plan_match(const char *function, const weir_plan_t *plan, weir_error_t *error);
void weir_plan_count_chunks(weir_plan_t *plan);
weir_status_t weir_plan_place(weir_plan_t *plan, weir_error_t *error);

/* After the agreement. */
void weir_plan_end_meeting(weir_plan_t *plan);

/* With the lock. */
void weir_plan_receive_hello(weir_plan_t *plan, int source, const weir_plan_am_t *hello);

/* Whether this rank knows of no error so far. */
static inline bool weir_plan_may_succeed(const weir_plan_t *plan, const weir_error_t *error)
{
    return error->status == WEIR_OK && !plan->meeting.has_peer_failed;
}

/* network.c: without the progress lock --------------------------------------------------------- */

/* Whether the adapter could move the connection's chunks from or to GPU memory. The CPU must be
 * able to read a count. */
static inline bool weir_plan_conn_suits_adapter(const weir_plan_t *plan,
                                                const weir_plan_conn_t *conn)
{
    return conn->chunks && !conn->has_counts && !conn->has_doorbell &&
           (weir_plan_peer(plan, conn)->caps & WEIR_CAP_GPU_DIRECT);
}

/* Makes `net_slots` and its region, which stays NULL unless the adapter takes them. */
weir_status_t weir_plan_open_net_slots(weir_plan_t *plan, uint64_t bytes);

/* Opens the slot channel of a connection between nodes, once the host area exists. A receiver sets
 * the address in its placement, and a sender uses it. */
weir_status_t weir_plan_open_channel(weir_plan_t *plan, weir_plan_conn_t *conn);

/* Closes `net_slots` too. Returns whether the network has let go of the host area. */
bool weir_plan_close_channels(weir_plan_t *plan);

/* doorbell/launch.c: without the progress lock ------------------------------------------------- */

/* Takes the place of the mover for plans that vary, and is followed by its form for many shifts. */
extern const weir_function_t *const weir_plan_doorbell_mover;

/* A step of making a plan, like weir_plan_place. It places the connections that get a doorbell. */
weir_status_t weir_plan_open_doorbells(weir_plan_t *plan, weir_error_t *error);

/* Completes `chunks`, before those are uploaded. */
weir_status_t weir_plan_describe_doorbells(weir_plan_t *plan);

/* After the plan's last kernel: waits until all that it has posted has landed. */
weir_status_t weir_plan_flush_doorbells(weir_plan_t *plan);
void weir_plan_close_doorbells(weir_plan_t *plan);

/* zcopy.c: without the progress lock ----------------------------------------------------------- */

/* Before the areas are made, and after the channels are closed. The second fails if the network may
 * still read a buffer. */
weir_status_t weir_plan_register_sources(weir_plan_t *plan);
weir_status_t weir_plan_deregister_sources(const weir_plan_t *plan);

/* Makes a run's table from `chunks`, before those are uploaded. */
weir_status_t weir_plan_describe_zcopy(weir_plan_t *plan);

/* The connection of the chunk that lies `index` past the others in that table. */
const weir_plan_conn_t *weir_plan_zcopy_conn(const weir_plan_t *plan, unsigned index);

/* Behind its own flags, a connection with `sources` has a copy that starts raise, one that runs
 * raise, and the flags that count the runs that the adapter has read. */
static inline size_t weir_plan_count_flags(const weir_plan_conn_t *conn)
{
    return conn->sources ? 3 * (size_t)conn->chunks + 1 : conn->chunks;
}

static inline weir_plan_chunk_flags_t *weir_plan_started_flags(const weir_plan_conn_t *conn)
{
    return conn->flags + conn->chunks;
}

static inline weir_plan_chunk_flags_t *weir_plan_run_flags(const weir_plan_conn_t *conn)
{
    return weir_plan_started_flags(conn) + conn->chunks;
}

static inline weir_plan_chunk_flags_t *weir_plan_read_flags(const weir_plan_conn_t *conn)
{
    return weir_plan_run_flags(conn) + conn->chunks;
}

/* proxy.c -------------------------------------------------------------------------------------- */

/* Without the progress lock. Gives the address of the word that takes the GPU's requests. */
weir_status_t weir_plan_open_requests(weir_plan_t *plan, const weir_gpu_t *gpu, uint64_t *address);

/* These need the lock. The second returns whether data moved. */
bool weir_plan_has_request(const weir_plan_t *plan);
bool weir_plan_serve_request(weir_plan_t *plan);

/* progress.c: with the progress lock ----------------------------------------------------------- */

extern const weir_child_ops_t weir_plan_ops;

/* Once every rank has opened its slot channels. */
void weir_plan_begin_progress(weir_plan_t *plan);

/* Advances the slot channels and the stream wait. */
bool weir_plan_progress(weir_progress_cb_t *cb);

/* The predicate of the plan's stream wait. */
bool weir_plan_can_finish(weir_stream_wait_t *stream_wait);

/* Call when a round is enqueued. */
void weir_plan_expect_round(weir_plan_t *plan);

/* Call when a CPU moves a chunk in this round, as a graph may have brought that about. */
void weir_plan_note_round(weir_plan_t *plan, uint64_t round);

/* Call before a graph or a user's kernel can run the plan. */
void weir_plan_add_alert(weir_plan_t *plan);

/* For the profile: describes one call, and adds what it sends to `call`. */
weir_sample_t weir_plan_sample(const char *function, const weir_plan_t *plan, bool starts,
                               weir_timed_call_t *call);

#endif
