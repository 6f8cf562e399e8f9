/*
 * What a collective's CPU code and kernels share. Compiled as C and as CUDA.
 *
 * A block of data is what one rank gives or gets, and a span is its place in a buffer. A collective
 * is fused if the node's kernels finish it with no CPU. Otherwise each kernel falls back to its CPU
 * and becomes an exec kernel, which copies on the CPU's command.
 */
#ifndef WEIR_COLL_LAYOUT_H
#define WEIR_COLL_LAYOUT_H

#include "coll/dot/layout.h"
#include "gpu/kernel/protocol.h"
#include "gpu/wait_ctx.h"

#include <stddef.h>
#include <weir/detail/protocol.h>

typedef enum {
    WEIR_BARRIER,
    WEIR_BROADCAST,
    WEIR_ALLGATHER,
    WEIR_ALLGATHERV,
    WEIR_GATHER,
    WEIR_SCATTER,
    WEIR_ALLTOALL,
    WEIR_ALLTOALLV,
    WEIR_REDUCE,
    WEIR_ALLREDUCE,
    WEIR_REDUCE_SCATTER,
    WEIR_COLLECTIVES,
    /* A derived call is one of the kinds above to the kernels. Only the CPU tells it apart. */
    WEIR_GATHERV = WEIR_COLLECTIVES, /* this and the next: an alltoallv, most of it empty */
    WEIR_SCATTERV,
    WEIR_SCAN, /* this and the next: an allreduce of the first ranks */
    WEIR_EXSCAN,
    WEIR_DOT, /* an allreduce of superaccumulators */
    WEIR_CALLS
} weir_collective_kind_t;

enum {
    WEIR_MOST_FUSED_RANKS = 16,
    WEIR_MOST_CHANNELS = 64,
    WEIR_STAGE_BYTES = 56 << 10,
    WEIR_STAGES_BYTES = WEIR_MOST_CHANNELS * 2 * WEIR_STAGE_BYTES,
    WEIR_COLL_LL_BYTES = 16 << 10, /* the most that a rank gets as LL words */
    WEIR_COLL_ZCOPY_BYTES = 256 << 10,
    WEIR_MOST_EXEC_BLOCKS = 16,
    WEIR_COMMANDS = 32,
    WEIR_COLL_EARLY_BYTES = 32 << 10, /* a smaller input goes to the CPU with the call */
    WEIR_COLL_REPLY_BYTES = 1 << 10,  /* the most output that comes back as LL words */
};

/* A single copy that has not ended by then has been cut short by a fault in its context. */
#define WEIR_LONGEST_COPY (30 * WEIR_SECOND)

/* A call's two sides: its input and output buffers. */
enum { WEIR_IN, WEIR_OUT };

/* What all ranks must agree on. */
typedef struct {
    uint64_t digest; /* a hash of the other fields, and of an allgatherv's sizes */
    uint64_t bytes;  /* of a block; the largest, if they differ */
    int32_t root;
    uint8_t kind, type, op;
    uint8_t forced : 4;
    uint8_t derived : 3;    /* see weir_call_of */
    uint8_t is_complex : 1; /* `type` is that of a number's parts */
} weir_signature_t;

typedef struct {
    uint64_t offset, bytes;
} weir_span_t;

/* The local ranks whose sync areas a rank has mapped. */
typedef enum { WEIR_REACHES_UNTRIED, WEIR_REACHES_SOME, WEIR_REACHES_ALL } weir_reaches_t;

/* All that is needed to run a call. Kernels carry it, so a graph replay needs no other state. */
typedef struct {
    weir_signature_t signature;
    uint64_t buffers[2];
    uint64_t kept; /* a weir_coll_kept_t, or 0 */
    uint8_t is_on_gpu[2], overlaps, is_expected;
    uint8_t keeps_on_gpu; /* the kernel spins, and so may reduce and write to peers for its CPU */
    uint8_t reaches;      /* a weir_reaches_t */
    uint8_t has_reply;    /* the kernel takes no commands: see coll/reply.c */
    uint16_t early_bytes, reply_bytes;
} weir_collective_t;

/* The places at which a thread block waits, and so may leave its work to another. */
typedef enum {
    WEIR_AT_START, /* none */
    WEIR_AT_SIG_WORDS,
    WEIR_AT_COPIED,
    WEIR_AT_STAGED,
    WEIR_AT_REDUCED,
    WEIR_AT_COMMAND,
} weir_coll_place_t;

/* What another block needs to resume a thread block's work. */
typedef struct {
    uint64_t stamp;
    uint64_t position; /* the channel's first byte in this round, or the next command's turn */
    uint32_t place;
} weir_coll_pause_t;

/* What each rank tells the owner of a sync area about one channel. */
typedef struct {
    uint64_t votes[2][WEIR_MOST_FUSED_RANKS] WEIR_ALIGNED(128); /* 2 * round + vote */
    uint64_t copies[WEIR_MOST_FUSED_RANKS]; /* the round that its latest zero-copy ends */
} weir_coll_channel_t;

/* The sync area: a rank's GPU memory for one communicator, which the node's other ranks map. A
 * collective's stamp is one more than the number of fused collectives before it. */
typedef struct {
    uint64_t fused WEIR_ALIGNED(128);
    uint64_t launches;
    uint64_t cmds_pushed;
    uint64_t deciders WEIR_ALIGNED(128); /* this and `leavers` count a launch's thread blocks */
    uint64_t leavers;
    uint64_t cursors[WEIR_MOST_EXEC_BLOCKS];
    uint64_t turns[WEIR_MOST_EXEC_BLOCKS]; /* for the kernel after a stream wait */
    uint64_t handoffs WEIR_ALIGNED(128);   /* see coll/kernel/main.h */
    uint32_t marks[WEIR_MOST_CHANNELS];
    weir_coll_pause_t pauses[WEIR_MOST_CHANNELS];
    uint64_t fell_back WEIR_ALIGNED(128); /* the last launch that fell back */
    uint64_t sig_words[2][WEIR_MOST_FUSED_RANKS] WEIR_ALIGNED(128);
    uint64_t closed[WEIR_MOST_FUSED_RANKS]; /* see coll/kernel/zcopy.h */
    weir_ll_word_t ll[2][WEIR_COLL_LL_BYTES / 8][2];
    weir_coll_channel_t channels[WEIR_MOST_CHANNELS];
    char stages[WEIR_STAGES_BYTES] WEIR_ALIGNED(1024); /* two for each channel */
    weir_dot_area_t dot;
} weir_coll_sync_t;

/* What the CPU asks of the exec kernel: to = from, or to = from op other. A command of 0 bytes ends
 * the thread block. */
typedef struct {
    uint64_t to, from, other, bytes;
} weir_command_t;

/* The data of the FIFO command with which a kernel falls back. The command's `value` is the number
 * of thread blocks that will copy. */
typedef struct {
    weir_collective_t call;
    weir_span_t spans[2 * WEIR_MOST_FUSED_RANKS];
} weir_fallback_t;

/* The page: pinned memory through which a rank's kernels and CPU talk, for one communicator. */
typedef struct {
    uint64_t heartbeat WEIR_ALIGNED(64);
    uint64_t fallback WEIR_ALIGNED(64); /* the stamp of a collective that a peer's CPU runs */
    uint64_t fused WEIR_ALIGNED(64);
    uint64_t stop WEIR_ALIGNED(64); /* set after an abort, once the CPU has left the buffers */
    uint64_t ended_ranks; /* a bit for each local rank whose kernels have ended for good */
    uint64_t second_launches WEIR_ALIGNED(64); /* of registered calls, that CUDA has taken */
    uint64_t stream_wait WEIR_ALIGNED(64);
    uint64_t cmds_taken WEIR_ALIGNED(64);
    weir_proxy_cmd_t cmd;
    struct {
        uint64_t completed WEIR_ALIGNED(64);
        weir_ll_word_t commands[WEIR_COMMANDS][sizeof(weir_command_t) / 4] WEIR_ALIGNED(64);
    } queues[WEIR_MOST_EXEC_BLOCKS];
    weir_ll_word_t reply[WEIR_COLL_REPLY_BYTES / 4] WEIR_ALIGNED(128);
    char output[WEIR_COLL_REPLY_BYTES]; /* the CPU's, until it is whole */
    char input[WEIR_COLL_EARLY_BYTES];
    double dot_results[WEIR_DOT_BATCH];
} weir_coll_page_t;

/* Of the reply to a kernel that was the `count`th to fall back. It is never that of a cleared word.
 */
WEIR_SHARED_CODE uint32_t weir_reply_stamp(uint64_t count)
{
    return (uint32_t)count << 1 | 1;
}

/* A kernel ends only after the CPU has taken its command, so a FIFO of one is enough. */
WEIR_SHARED_CODE weir_fifo_t weir_coll_fifo(weir_coll_page_t *page)
{
    const weir_fifo_t fifo = {&page->cmd, 1, &page->cmds_taken};
    return fifo;
}

typedef enum {
    WEIR_FUSE_LL,          /* one thread block; flags travel with the data */
    WEIR_FUSE_ONE_SHOT,    /* each rank stages its data for the others */
    WEIR_FUSE_TWO_PHASE,   /* each rank reduces or receives a part, and passes it on */
    WEIR_EXEC,             /* the CPU runs the collective, and the kernel copies for it */
    WEIR_EXEC_BEFORE_WAIT, /* likewise, but the kernel ends early, before a stream wait */
    WEIR_EXEC_AFTER_WAIT,  /* the kernel after that stream wait */
} weir_coll_proto_t;

typedef struct {
    weir_wait_ctx_t wait_ctx;
    weir_collective_t call;
    uint64_t sync, page;
    uint64_t peer_sync[WEIR_MOST_FUSED_RANKS];
    uint64_t part_bytes; /* of the longest block, or in two phases of a part */
    uint32_t slot_bytes; /* of a stage */
    uint32_t rank, size; /* in the node */
    uint8_t proto, exec_blocks, same_gpu, pushes, is_awaited;
    uint8_t is_followed, resumes; /* the first and the second of two launches */
    uint32_t patience;            /* of a block, in nanoseconds, once all ranks have arrived */
    uint64_t second_launch;       /* its number in the page's `second_launches`, or 0 */
} weir_collective_launch_t;

/* What the ranks of an alltoallv tell each other: their largest block, and weir_balance_of. */
typedef struct {
    uint64_t largest, balance;
} weir_sizes_t;

#define WEIR_UNSEEN UINT64_MAX

/* Where a rank's kernels see another's two buffers, and from which of its moments on. */
typedef struct {
    uint64_t buffers[2];
    uint64_t moment; /* see gpu/registry.h; WEIR_UNSEEN if either is not mapped */
} __attribute__((may_alias)) weir_view_t;

/* See coll/offer.h. */
typedef struct {
    uint64_t moment; /* this rank's, at the launch */
    weir_view_t views[WEIR_MOST_FUSED_RANKS];
} __attribute__((may_alias)) weir_offer_t;

/* The registrations of a call's buffers. An id is 0 for a buffer that the rank does not use. */
typedef struct {
    uint64_t ids[2], offsets[2];
} weir_registered_t;

typedef struct {
    weir_offer_t offer;
    /* If set, the kernel finds the peers' views itself, as they may change before it runs. */
    bool reads_registry;
    weir_registered_t registered;
    int16_t mappers[WEIR_MOST_FUSED_RANKS];
} weir_zcopy_launch_t;

/* The larger parameters of a call that has uneven blocks or may be zero-copy. */
typedef struct {
    weir_collective_launch_t launch;
    weir_sizes_t sizes;
    union {
        weir_span_t spans[2 * WEIR_MOST_FUSED_RANKS]; /* for each side, one for each rank */
        weir_zcopy_launch_t zcopy;
    };
} weir_wide_launch_t;

/* Who sends what ------------------------------------------------------------------------------- */

WEIR_SHARED_CODE bool weir_is_uneven(unsigned kind)
{
    return kind == WEIR_ALLGATHERV || kind == WEIR_ALLTOALLV;
}

WEIR_SHARED_CODE bool weir_is_reduction(unsigned kind)
{
    return kind >= WEIR_REDUCE;
}

WEIR_SHARED_CODE bool weir_comes_from_root(unsigned kind)
{
    return kind == WEIR_BROADCAST || kind == WEIR_SCATTER;
}

/* Whether the side's buffer has a block for each rank, not just one. */
WEIR_SHARED_CODE bool weir_is_wide(unsigned kind, unsigned side)
{
    if (kind == WEIR_ALLTOALL || kind == WEIR_ALLTOALLV)
        return true;
    return side == WEIR_IN ? kind == WEIR_SCATTER || kind == WEIR_REDUCE_SCATTER
                           : kind >= WEIR_ALLGATHER && kind <= WEIR_GATHER;
}

WEIR_SHARED_CODE bool weir_has_side(unsigned kind, unsigned side, bool is_root)
{
    if (side == WEIR_IN)
        return kind != WEIR_BARRIER && (is_root || !weir_comes_from_root(kind));
    if (kind == WEIR_GATHER || kind == WEIR_REDUCE)
        return is_root;
    return kind != WEIR_BARRIER && !(kind == WEIR_BROADCAST && is_root);
}

/* The same for derived calls too --------------------------------------------------------------- */

WEIR_SHARED_CODE unsigned weir_kind_of(unsigned call)
{
    return call < WEIR_COLLECTIVES ? call : call < WEIR_SCAN ? WEIR_ALLTOALLV : WEIR_ALLREDUCE;
}

WEIR_SHARED_CODE unsigned weir_call_of(const weir_signature_t *signature)
{
    return signature->derived ? WEIR_COLLECTIVES + signature->derived - 1U : signature->kind;
}

WEIR_SHARED_CODE bool weir_is_scan(unsigned call)
{
    return call == WEIR_SCAN || call == WEIR_EXSCAN;
}

/* How many ranks, from the first, give to this one's result. */
WEIR_SHARED_CODE unsigned weir_count_givers(const weir_signature_t *signature, unsigned own,
                                            unsigned size)
{
    const unsigned call = weir_call_of(signature);
    return weir_is_scan(call) ? own + (call == WEIR_SCAN) : size;
}

WEIR_SHARED_CODE bool weir_may_zcopy(const weir_signature_t *signature)
{
    return signature->bytes >= WEIR_COLL_ZCOPY_BYTES && !weir_is_uneven(signature->kind) &&
           !weir_is_scan(weir_call_of(signature));
}

/* The kind whose buffers the caller's are like. */
WEIR_SHARED_CODE unsigned weir_shape_of(unsigned call)
{
    return call == WEIR_GATHERV    ? WEIR_GATHER
           : call == WEIR_SCATTERV ? WEIR_SCATTER
                                   : weir_kind_of(call);
}

WEIR_SHARED_CODE bool weir_has_root(unsigned call)
{
    const unsigned shape = weir_shape_of(call);
    return weir_comes_from_root(shape) || shape == WEIR_GATHER || shape == WEIR_REDUCE;
}

WEIR_SHARED_CODE bool weir_call_has_side(unsigned call, unsigned side, int own, int root)
{
    return weir_has_side(weir_shape_of(call), side, own == root) &&
           !(call == WEIR_EXSCAN && side == WEIR_OUT && own == 0);
}

/* Blocks and parts ----------------------------------------------------------------------------- */

/* The block for, or from, `other`. */
WEIR_SHARED_CODE weir_span_t weir_block_span(const weir_signature_t *signature,
                                             const weir_span_t *spans, unsigned size, unsigned side,
                                             unsigned other)
{
    const unsigned index = weir_is_wide(signature->kind, side) ? other : 0;
    if (weir_is_uneven(signature->kind))
        return spans[side * size + index];
    const weir_span_t span = {index * signature->bytes, signature->bytes};
    return span;
}

/* The part of the span from byte `first` on, up to `most` bytes. */
WEIR_SHARED_CODE weir_span_t weir_span_cut(weir_span_t span, uint64_t first, uint64_t most)
{
    const uint64_t left = span.bytes > first ? span.bytes - first : 0;
    const weir_span_t cut = {span.offset + first, left < most ? left : most};
    return cut;
}

/* An allreduce may cut its vector into parts, of which the last ones may be short or empty. */
WEIR_SHARED_CODE uint64_t weir_part_bytes(uint64_t bytes, unsigned parts)
{
    return parts == 1 ? bytes : ((bytes + parts - 1) / parts + 15) / 16 * 16;
}

WEIR_SHARED_CODE weir_span_t weir_part_span(uint64_t bytes, uint64_t part_bytes, unsigned part)
{
    const weir_span_t whole = {0, bytes};
    return weir_span_cut(whole, part * part_bytes, part_bytes);
}

/* Whether all readers get the same input from a writer. */
WEIR_SHARED_CODE bool weir_input_fans_out(const weir_collective_launch_t *launch)
{
    return launch->proto != WEIR_FUSE_TWO_PHASE &&
           !weir_is_wide(launch->call.signature.kind, WEIR_IN);
}

/* For so many bytes that a rank writes or reads. A wider grid takes longer to start, which only
 * more work repays. */
WEIR_SHARED_CODE unsigned weir_most_channels_for(uint64_t work)
{
    return WEIR_MOST_CHANNELS / (work <= 2 << 20 ? 4 : work <= 16 << 20 ? 2 : 1);
}

/* Sets the sizes of parts and slots from the launch's other fields: see coll/kernel/channel.h. A
 * large slot is whole tiles of a GPU's copy. */
WEIR_SHARED_CODE void weir_lay_out_channels(weir_collective_launch_t *launch, unsigned stage_bytes)
{
    const bool has_one_slot = launch->size == 1 || (!launch->pushes && weir_input_fans_out(launch));
    const unsigned most = stage_bytes / (has_one_slot ? 1 : launch->size - 1);
    launch->slot_bytes = most & (most < 8192 ? -256U : -4096U);
    launch->part_bytes = weir_part_bytes(launch->call.signature.bytes,
                                         launch->proto == WEIR_FUSE_TWO_PHASE ? launch->size : 1);
}

#endif
