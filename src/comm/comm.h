/* Communicators. The progress lock guards all but the fields that creation fixes. */
#ifndef WEIR_COMM_COMM_H
#define WEIR_COMM_COMM_H

#include "base/arguments.h"
#include "gpu/gpu.h"
#include "progress/progress.h"
#include "proxy/gpu_region.h"

enum { WEIR_PATTERNS = 4 }; /* a receive names its source or not, and its tag or not */

/* The start of every active message about a communicator. All ranks run the same build. */
typedef struct {
    uint32_t kind;
    uint32_t context; /* the receiver's id for the communicator */
    int32_t source, tag;
} weir_wire_t;

/* This layer's own kinds. */
enum {
    WEIR_WIRE_CHILD = WEIR_AM_COMM, /* for the child whose AM id is the tag; data follow */
    WEIR_WIRE_ABORT,                /* a weir_error_t follows the head */
    WEIR_WIRE_STOPPED,              /* the rank has stopped touching aborted operations' memory */
    WEIR_WIRE_CLOSED,   /* the rank has destroyed the communicator, and its kernels are done */
    WEIR_WIRE_REVOKE,   /* of the exposure whose id is the tag; a weir_error_t follows the head */
    WEIR_WIRE_UNMAPPED, /* the answer to that */
};

typedef struct {
    weir_peer_t *peer;
    uint32_t context;
    int world_rank; /* for the profile; MPI_UNDEFINED outside MPI_COMM_WORLD */
    int next_local; /* local ranks: the next one, or -1 */
    bool has_missed_message, has_missed_abort;
    bool has_stopped; /* local ranks: as WEIR_WIRE_STOPPED says */
    bool has_closed;  /* local ranks: as WEIR_WIRE_CLOSED says */
} weir_member_t;

struct weir_comm {
    int rank, size;
    uint32_t context;
    int first_local; /* the lowest rank of this node */
    weir_member_t *members;
    char name[WEIR_NAME_BYTES];

    uint64_t *abort_word; /* in the segment, for kernels; shared with `paired` */

    weir_link_t link;
    weir_error_t failure, late_error;
    weir_error_t held_buffer; /* names the first that the network has not let go of */
    bool is_destroyed, has_told_stopped;
    int open_local_ranks; /* until they close, they may write to its rings and op slots */

    /* Plans, windows and collectives use an internal communicator that the program cannot see. It
     * and the program's communicator point to each other, and fail together. */
    weir_comm_t *paired;
    bool is_internal;
    weir_link_t children, early_ams; /* internal only; early AMs await their child */
    uint32_t last_am_id, last_exposure_id;
    unsigned objects; /* plans and windows */
    unsigned regions;
    weir_link_t gpu_regions; /* see weir_comm_register_with_adapter */

    /* The MPI's blocking collective that libweir-mpi is in, for the watchdog. No lock. */
    _Atomic(const char *) mpi_call, barrier_stands_for;
    atomic_uint_fast64_t mpi_call_since;

    /* The rest belongs to src/p2p/, which keeps it here to save an indirection on each message. */
    weir_link_t requests;
    size_t unawaited, incomplete;
    size_t posted[WEIR_PATTERNS], unexpected, unexpected_triggered;
    weir_link_t untriggered; /* unexpected local sends whose op slot is polled */
    /* Active while a receive and a send fit, but may not match yet. */
    weir_progress_cb_t deferred_match;
};

struct weir_watchdog_pass;

/* A communicator's calls into src/p2p/, which owns its requests. All run under the lock. */
typedef struct {
    size_t peer_state_bytes;
    weir_am_handler_t deliver;
    void (*abort)(weir_comm_t *comm);
    void (*close_graphs)(const weir_comm_t *comm); /* or of all, for NULL; drops the lock */
    void (*close)(weir_comm_t *comm);              /* none of its requests is incomplete */
    /* Whether the CPU has yet to send data of an operation that its stream has passed. */
    bool (*is_sending)(const weir_comm_t *comm);
    /* After an abort: the GPUs on which kernels may still run. Once none can, the quarantine ends:
     * the aborted operations' memory is reused. */
    weir_gpu_set_t (*gpus_with_aborted_kernels)(const weir_comm_t *comm);
    void (*end_quarantine)(weir_comm_t *comm);
    void (*find_stalls)(struct weir_watchdog_pass *pass, weir_comm_t *comm);
} weir_p2p_hooks_t;

/* Defined in p2p/hooks.c. */
extern const weir_p2p_hooks_t weir_p2p_hooks;

/* Needs no lock. */
static inline bool weir_comm_is_aborted(const weir_comm_t *comm)
{
    return __atomic_load_n(comm->abort_word, __ATOMIC_ACQUIRE);
}

static inline weir_peer_t *weir_comm_peer(const weir_comm_t *comm, int rank)
{
    return comm->members[rank].peer;
}

#define weir_for_each_local_rank(rank, comm)                                                       \
    for (int(rank) = (comm)->first_local; (rank) >= 0; (rank) = (comm)->members[rank].next_local)

static inline bool weir_comm_is_open(const weir_comm_t *comm)
{
    return comm->failure.status == WEIR_OK && !comm->is_destroyed;
}

static inline weir_wire_t weir_wire_head(const weir_comm_t *comm, int to, uint32_t kind, int tag)
{
    return (weir_wire_t){kind, comm->members[to].context, comm->rank, tag};
}

/* A failure to send aborts every communicator at the next poll. Until then nothing may follow the
 * lost message, or the receiver would take the next for the lost one. */
static inline void weir_comm_tell(const weir_comm_t *comm, int to, const void *head,
                                  size_t head_bytes, const void *body, size_t body_bytes)
{
    weir_member_t *member = &comm->members[to];
    if (member->has_missed_message && weir_comm_is_open(comm))
        return;
    const weir_status_t status =
        weir_peer_send(member->peer, &(weir_am_t){head, body, head_bytes, body_bytes, false});
    if (status == WEIR_OK)
        return;
    member->has_missed_message = true;
    weir_progress_check(status);
}

/* Without the lock ----------------------------------------------------------------------------- */

/* Whether MPI_Finalize has ended Weir. The peers are then freed, so no call may look at one. */
bool weir_comms_are_finalized(void);
weir_status_t weir_check_not_finalized(const char *function);

/* Checks that `comm` is not NULL, and that Weir has not ended. */
weir_status_t weir_check_comm(const char *function, const weir_comm_t *comm);

/* The same, and the peer and the tag. */
weir_status_t weir_check_address(const char *function, const weir_comm_t *comm, int peer, int tag,
                                 bool allows_wildcards);

/* weir_comm_create for libweir-mpi. `group` may be NULL. Otherwise all ranks must pass the same
 * peer group, or the result is WEIR_ERR_UNSUPPORTED. */
weir_status_t weir_comm_make(MPI_Comm mpi, const weir_options_t *options, weir_peer_group_t *group,
                             weir_comm_t **comm);

/* See weir_ext_comm_begin_copy. */
weir_status_t weir_comm_begin_copy(const weir_comm_t *parent, weir_comm_t **comm);
bool weir_comm_end_copy(weir_comm_t *comm);

/* Aborts for a failure that leaves this rank unable to take part, and returns `status`. */
weir_status_t weir_comm_give_up(weir_comm_t *comm, weir_status_t status);

/* For GPUDirect RDMA: the communicator's messages may then go straight from and into this GPU
 * memory. Returns NULL if they take slots. */
weir_gpu_region_t *weir_comm_register_with_adapter(weir_comm_t *comm, weir_gpu_t *gpu,
                                                   uint64_t address, size_t bytes);

/* Waits for those messages. Fails if the network may still touch the memory. Takes NULL. */
weir_status_t weir_comm_deregister_from_adapter(weir_comm_t *comm, weir_gpu_region_t *region);

/* Under the progress lock ---------------------------------------------------------------------- */

/* Assigns the context, by which messages find the communicator. */
weir_status_t weir_comm_register(weir_comm_t *comm);
void weir_comm_unregister(weir_comm_t *comm);

/* The handler of this layer's active messages. */
void weir_comm_deliver(weir_peer_t *peer, const void *message, size_t bytes);

const weir_link_t *weir_comms(void);
weir_comm_t *weir_comm_of_context(uint32_t context);

/* Aborts with `status` and this thread's error text, on all ranks or on this one. */
void weir_comm_fail(weir_comm_t *comm, weir_status_t status);
void weir_comm_fail_locally(weir_comm_t *comm, weir_status_t status);
void weir_comm_fail_all(weir_status_t status);

/* The failure, as the other ranks report it. */
weir_error_t weir_comm_failure_for_peers(const weir_comm_t *comm);

/* The network has given up on a peer, and may still touch this buffer. Destroys will say so. */
void weir_comm_note_held_buffer(weir_comm_t *comm, const void *buffer, size_t bytes);

static inline void weir_comm_check(weir_comm_t *comm, weir_status_t status)
{
    if (status != WEIR_OK)
        weir_comm_fail(comm, status);
}

/* The watchdog calls this on a failed communicator, to end its quarantine. */
void weir_comm_follow_up_abort(weir_comm_t *comm);

/* A local rank has destroyed the communicator, or is gone. May free `comm`. */
void weir_comm_closed_by(weir_comm_t *comm, int rank);

/* Frees a destroyed communicator once nothing refers to it. */
void weir_comm_collect(weir_comm_t *comm);

/* At MPI_Finalize: before the peer groups are destroyed, and after. */
void weir_comms_wind_up(void);
void weir_comms_disconnect(void);
bool weir_comms_are_winding_up(void);

#endif
