/*
 * A team is a communicator's state for collectives, made at the first collective.
 *
 * If all ranks share a node and have their data on GPUs, fused kernels run a collective and no CPU
 * takes part. Otherwise the CPUs compare their signatures and run it: as a channel in shared memory
 * if all have host memory in one node, or else by a schedule.
 */
#ifndef WEIR_COLL_TEAM_H
#define WEIR_COLL_TEAM_H

#include "base/arithmetic.h"
#include "coll/dot/dot.h"
#include "coll/executor.h"
#include "coll/host_sync.h"
#include "mem/alloc.h"
#include "profile/nvtx.h"
#include "proxy/stream_wait.h"

/* A team's resources on a GPU. */
typedef struct {
    weir_link_t link;
    weir_gpu_t *gpu;
    weir_queue_t queue;
    weir_gpu_area_t sync;
    weir_host_area_t pinned; /* the page, and then the staging memory */
    weir_exec_queue_t exec_queue;
    /* After the team's end: no peer maps the sync area; peers have been awaited for that. */
    bool is_spare, is_overdue;
} weir_coll_res_t;

enum { WEIR_COLL_PAGE_BYTES = 128 << 10 };

/* The first word of a team's active messages. */
enum { WEIR_COLL_AM_RESOURCES = 1, WEIR_COLL_AM_SIGNATURE, WEIR_COLL_AM_NO_HOST_SYNC };

typedef struct {
    uint32_t kind;                /* 0 until the message has arrived */
    uint16_t processors, sharers; /* of the sender's GPU; sharers may be in any communicator */
    uint32_t gpu;                 /* its index in the process */
    weir_rkey_t rkey;
} weir_coll_res_info_t;

typedef struct {
    weir_comm_child_t child;
    weir_topo_t topo;
    bool can_fuse;

    /* The communicator rank of each local rank, in order. `peer_sync`, `imports` and `infos` are
     * indexed by local rank. */
    const int *local_ranks;
    int local_size, local_rank;
    atomic_bool is_split; /* some local rank does not reach another, so kernels never fuse */

    /* Collective calls do not overlap, so these fields need no lock. */
    uint64_t *peer_sync; /* final once `reaches` is known */
    weir_import_t *imports;
    weir_reaches_t reaches;
    bool has_waited_for_infos, same_gpu;
    unsigned most_channels;
    weir_dot_area_t *dot_area; /* on the host, from the first dot product on */

    /* The progress lock guards the rest. */
    weir_coll_res_t *res;
    weir_gpu_region_t *stages_region; /* for GPUDirect RDMA, or NULL */
    weir_stream_wait_t stream_wait;
    weir_coll_res_info_t *infos;
    weir_progress_cb_t page_cb, run_cb;
    weir_link_t sig_msgs, kept;
    weir_host_sync_t host_sync;
    unsigned expected, reply_words;
    bool wants_busy_poll;
    const char *logged_protos[WEIR_CALLS][2];
    unsigned calls_made; /* a bit for each */

    /* The collective that the CPU is running. */
    weir_nvtx_range_t range;
    bool is_running, has_host_buffer, has_exec_kernel, waits_in_stream, has_told_end;
    bool has_more_copies; /* than the kernel before the stream wait has made */
    uint64_t serial;      /* collectives that the CPU has finished */
    int sig_msgs_missing;
    unsigned unheard; /* a bit for each rank whose signature message is due, if kernels can fuse */
    /* If the call lasts until `tell_at`, this rank wakes its peers if kernels can fuse, and
     * otherwise sends its signature message. */
    bool is_due_to_tell;
    uint64_t tell_at;
    weir_collective_t call;
    weir_span_t spans[2 * WEIR_MOST_FUSED_RANKS];
    weir_schedule_t schedules[WEIR_CALLS];
    const weir_dot_batch_t *dot; /* if the CPU has a step of it, in a CUDA stream's order */
    uint64_t dot_done;
    bool is_summing;
    weir_executor_t executor;
} weir_team_t;

/* What the CPU needs of a call, and does not fit in a launch: spans, or a weir_dot_batch_t. It is
 * freed after its call, or with the team if a graph may replay the call. */
typedef struct {
    weir_link_t link;
    bool is_captured;
    max_align_t data[];
} weir_coll_kept_t;

static inline weir_process_t *weir_local_process(const weir_team_t *team, int local_rank)
{
    return weir_comm_peer(team->child.comm, team->local_ranks[local_rank])->process;
}

/* Whether the network has given up on a peer, and may still touch the executor's memory. */
static inline bool weir_team_is_held_by_network(const weir_team_t *team)
{
    return team->child.comm->held_buffer.status != WEIR_OK;
}

static inline weir_coll_page_t *weir_coll_res_page(const weir_coll_res_t *res)
{
    return (weir_coll_page_t *)(void *)res->pinned.at;
}

static inline uint64_t weir_coll_res_dot_area(const weir_coll_res_t *res)
{
    return res->sync.address + offsetof(weir_coll_sync_t, dot);
}

/* signature.c ---------------------------------------------------------------------------------- */

extern const char *const weir_collective_names[WEIR_CALLS];

void weir_signature_digest(weir_signature_t *signature, const weir_span_t *spans, int size);

/* Fails with WEIR_ERR_ARGUMENT, and describes both calls. */
weir_status_t weir_signatures_differ(const weir_signature_t *own, int rank,
                                     const weir_signature_t *other, int other_rank);

/* This rank's term of a checksum that is 0 if an alltoallv's sends and receives match in size. */
uint64_t weir_balance_of(const weir_span_t *spans, int rank, int size);

/* sig_check.c: with the progress lock ---------------------------------------------------------- */

typedef struct {
    uint32_t kind, unused;
    weir_sig_msg_t sig_msg;
    weir_region_key_t host_sync; /* only in rank 0's first message */
} weir_sig_am_t;

/* Sends the running call's signature message, which carries the last two arguments. */
void weir_sig_check_begin(weir_team_t *team, bool is_for_channel, uint64_t balance);
void weir_sig_check_hear(weir_team_t *team, int source, const weir_sig_am_t *am);

/* Returns whether every expected signature has been compared. A mismatch aborts. */
bool weir_sig_check_advance(weir_team_t *team);

/* A rank that the call waits to hear from, or -1. */
int weir_sig_check_awaited_rank(const weir_team_t *team);

/* Any peer's signature message for the next collective, whose serial is given, or NULL. */
const weir_sig_msg_t *weir_sig_check_peek(const weir_team_t *team, uint64_t serial);
void weir_sig_check_destroy(weir_team_t *team);

/* The first collective distributes the host sync area's key, so only later ones use the area. */
static inline bool weir_uses_host_sync(const weir_team_t *team, uint64_t serial)
{
    return team->host_sync.memory && serial > 0;
}

/* host_channel.c ------------------------------------------------------------------------------- */

/* Begins the running call's signature check, and runs the call as a channel if all ranks can.
 * Returns whether the call ran. Needs the progress lock, and drops it at times. */
bool weir_host_channel_run(weir_team_t *team, const weir_span_t *spans);

/* team.c: with the progress lock --------------------------------------------------------------- */

weir_status_t weir_team_of(weir_comm_t *comm, weir_team_t **found);

/* Logs at the info level if the protocol has changed. Both texts must be constants. */
void weir_team_log_proto(weir_team_t *team, const weir_signature_t *signature, const char *proto,
                         const char *doer);

void weir_team_tell_local_ranks(const weir_team_t *team, const void *am, size_t bytes);

/* Takes the resources into use, and sends their rkey to the other local ranks. */
void weir_team_set_resources(weir_team_t *team, weir_coll_res_t *res);
void weir_team_update_busy_poll(weir_team_t *team);

/* Runs a call on host memory. Drops the lock at times, and makes no CUDA call. */
void weir_team_run(weir_team_t *team, const weir_collective_t *call, const weir_span_t *spans);

/* Starts a call on GPU memory, whose copies the caller will take from the exec queue. */
void weir_team_start_without_kernel(weir_team_t *team, const weir_collective_t *call,
                                    const weir_span_t *spans);

/* copy_engine.c: with the progress lock -------------------------------------------------------- */

/* Runs a call on GPU memory with no kernel. Drops the lock at times. */
void weir_coll_run_by_copy_engine(weir_team_t *team, const weir_collective_t *call,
                                  const weir_span_t *spans);

/* resources.c: without the progress lock ------------------------------------------------------- */

weir_status_t weir_coll_res_take(weir_gpu_t *gpu, weir_coll_res_t **taken);

/* Call once every local rank's rkey has arrived. Sets `reaches`, unless it is too early. */
void weir_coll_res_map_peers(weir_team_t *team);

/* When the team's kernels have ended. Waits for the GPU, and at most briefly for peers. */
void weir_coll_res_release(weir_team_t *team);

/* When no local rank uses the team any more. Needs the progress lock. */
void weir_coll_res_retire(weir_team_t *team);

/* launch.c: without the progress lock ---------------------------------------------------------- */

/* A call whose arguments have been checked. */
typedef struct {
    weir_team_t *team;
    weir_collective_t call;
    const weir_span_t *spans; /* NULL unless the blocks are uneven */
    weir_gpu_t *gpu;          /* of the stream or a buffer; NULL if neither has one */
    bool kernels_reach;       /* both buffers */
    bool is_capturing;
    weir_memory_t memories[2];
    size_t extents[2];                   /* from a buffer's start to the end of its last block */
    const weir_kernel_t *before, *after; /* NULL, or launched around the collective's own */
} weir_coll_args_t;

/* Sets `team` and `is_capturing`, for a call whose signature is complete. */
weir_status_t weir_collective_join(const char *function, weir_comm_t *comm, weir_stream_t *stream,
                                   weir_coll_args_t *args);
weir_status_t weir_collective_take_resources(weir_team_t *team, weir_gpu_t *gpu);

/* Has `call` carry a copy of the data to the CPU. */
weir_status_t weir_collective_keep(const weir_coll_args_t *args, const void *data, size_t bytes,
                                   weir_collective_t *call);

/* Runs the call and waits for it. If it has a GPU, the team has taken its resources. */
weir_status_t weir_collective_perform(const weir_coll_args_t *args);

/* `stream` is NULL for WEIR_NOW. */
weir_status_t weir_collective_enqueue(const weir_coll_args_t *args, weir_stream_t *stream);

/* reply.c -------------------------------------------------------------------------------------- */

/* Before the launch of an exec kernel. */
void weir_reply_choose(const weir_coll_args_t *args, weir_collective_t *call);

/* With the progress lock, for the running call. */
void weir_reply_begin(weir_team_t *team);
void weir_reply_send(weir_team_t *team);

/* offer.c: without the progress lock ----------------------------------------------------------- */

/* Returns whether the call suits zero-copy, and all this rank's buffers are registered. */
bool weir_offer_find_buffers(const weir_coll_args_t *args, weir_registered_t *registered);

/* Maps the peers' registered memory. If `registered` is NULL, the offer makes all ranks stage. */
void weir_offer_prepare(const weir_coll_args_t *args, const weir_registered_t *registered,
                        weir_zcopy_launch_t *zcopy);

#endif
