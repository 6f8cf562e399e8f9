/*
 * What CPUs and kernels share. Compiled as C and as CUDA.
 *
 * Each process has one segment of pinned shared memory, and an arena on each GPU that it uses.
 */
#ifndef WEIR_GPU_LAYOUT_H
#define WEIR_GPU_LAYOUT_H

#include "base/polling.h"
#include "gpu/wait_ctx.h"

#include <stdint.h>

#define WEIR_ALIGNED(bytes) __attribute__((aligned(bytes)))

enum {
    WEIR_GPU_OP_SLOTS = 8192, /* pinned, each with a twin in every arena */
    WEIR_OP_SLOTS = 1 << 18,  /* the rest serve host streams, and take memory when touched */
    WEIR_LL_BYTES = 128,      /* the largest message that travels as packets */
    WEIR_MOST_SLOTS = 128,
    WEIR_PAGE_BYTES = 16 << 10, /* the unit of staging memory */
    WEIR_HOST_PAGES = 2048,
    WEIR_DEVICE_PAGES = 2048,
    WEIR_ROUND_BITS = 24,
    WEIR_SEGMENT_HEADER_BYTES = 64 << 10,
    WEIR_POSTED_RECV_BYTES = 192,
    WEIR_MOST_CONTEXTS = 1 << 15, /* a communicator takes two */
};

typedef enum {
    WEIR_PROTO_NONE,   /* not known yet, or a CPU finishes the job */
    WEIR_PROTO_LL,     /* the sender writes packets into the home ticket */
    WEIR_PROTO_RING,   /* the sender fills slots of staging memory, and the receiver drains them */
    WEIR_PROTO_ZCOPY,  /* this end copies to or from the other's buffer */
    WEIR_PROTO_EXPOSE, /* this end lets the other do that */
} weir_proto_t;

/* How one message moves. Chunk c uses lane c % lanes, in round c / lanes. */
typedef struct {
    uint64_t bytes;
    uint64_t data;  /* a ring's offset in its segment or arena; for a copy, the other buffer */
    uint64_t stamp; /* above what any earlier message left in the same flags */
    uint32_t chunk_kib;
    uint16_t owner; /* a ring's first page, else the receiver's ticket */
    uint8_t slots;
    uint8_t proto : 3;
    uint8_t data_on_device : 1;
    uint8_t flags_on_device : 1; /* a copy without them has no handshake: CPUs order it */
    uint8_t same_gpu : 1;        /* so fences need not reach the whole system */
    uint8_t is_exposed : 1;      /* its stream had reached it by the time of the match */
} weir_xfer_desc_t;

/* One end of a message. Its home is the process that holds the flags and the staging memory. */
typedef struct {
    uint64_t buffer;
    uint64_t owner_segment, owner_dev_segment;
    uint64_t sends;
} weir_side_t;

/* Four bytes of data with the low half of a generation above them, in one indivisible word. A
 * reader that finds the generation has the data too, with no fence and no second round trip. */
typedef uint64_t weir_ll_word_t;

enum { WEIR_DESC_LL_WORDS = 8, WEIR_DATA_LL_WORDS = WEIR_LL_BYTES / 4 };

/* The record of one operation on a stream or a GPU. Each use has a higher generation, so nothing in
 * it is ever reset, and a late reader finds "this generation or later". */
typedef struct {
    uint64_t triggered WEIR_ALIGNED(64); /* its stream has come to it */
    uint64_t done;                       /* a store here releases every wait for it */
    weir_ll_word_t desc[WEIR_DESC_LL_WORDS] WEIR_ALIGNED(64);
    weir_ll_word_t side[WEIR_DESC_LL_WORDS];
    weir_ll_word_t ll_words[WEIR_DATA_LL_WORDS];
    uint64_t posted_recv[WEIR_POSTED_RECV_BYTES / 8]; /* the message layer's */
} weir_op_slot_t;

/* A ticket's counterpart in GPU memory. */
typedef struct {
    weir_ll_word_t ll_words[WEIR_DATA_LL_WORDS] WEIR_ALIGNED(128);
    weir_ll_word_t desc[WEIR_DESC_LL_WORDS]; /* relayed from the ticket, once it is reached */
    uint64_t desc_is_missing;                /* a block has looked there in vain */
    uint64_t exposed, copied;                /* the handshake of a single copy */
    uint64_t may_copy;                       /* so the tiles may be copied */
    uint64_t finished;
    uint64_t chunks_moved; /* below the generation, as an abort leaves a count unfinished */
    /* The generation, above the number of rounds that blocks have taken. */
    uint64_t claims[WEIR_MOST_SLOTS] WEIR_ALIGNED(128);
} weir_op_dev_state_t;

/* Each holds the ring's stamp plus the rounds that its writer has finished in the lane. */
typedef struct {
    uint64_t filled WEIR_ALIGNED(64);
    uint64_t drained WEIR_ALIGNED(64);
} weir_slot_flags_t;

typedef struct {
    char header[WEIR_SEGMENT_HEADER_BYTES];
    uint64_t abort_words[WEIR_MOST_CONTEXTS]; /* a communicator's is 1 once it is aborted */
    weir_slot_flags_t flags[WEIR_HOST_PAGES + WEIR_DEVICE_PAGES];
    char staging[WEIR_HOST_PAGES][WEIR_PAGE_BYTES];
    weir_op_slot_t op_slots[WEIR_OP_SLOTS];
} weir_segment_t;

typedef struct {
    char staging[WEIR_DEVICE_PAGES][WEIR_PAGE_BYTES];
    weir_slot_flags_t flags[WEIR_HOST_PAGES + WEIR_DEVICE_PAGES];
    weir_op_dev_state_t dev_states[WEIR_GPU_OP_SLOTS];
} weir_dev_segment_t;

/* A kernel's parameters ---------------------------------------------------------------------- */

enum {
    WEIR_WORK_START = 1,         /* the stream reaches the job with this kernel */
    WEIR_WORK_AWAIT = 2,         /* the kernel is here to finish the job */
    WEIR_WORK_CHECK_TRIGGER = 4, /* its own stream may not have reached it yet */
    WEIR_WORK_POLL_ONLY = 8,     /* others move the bytes */
    WEIR_WORK_HAS_DESC = 16,     /* it has its order, and is reached */
    WEIR_WORK_FOLLOWED = 32,     /* by another job, within the same call of the program's */
    WEIR_WORK_TILED = 64,        /* the next two kernels copy and finish it */
};

typedef struct {
    weir_side_t side;
    weir_xfer_desc_t desc;
    uint64_t generation;
    uint16_t op_slot;
    uint16_t flags;
    uint32_t first_block; /* takes lane 0, so that the steps of a launch run side by side */
} weir_work_t;

enum {

    WEIR_MOST_WORKS = 16,
    WEIR_BLOCK_THREADS = 256,
    WEIR_LONE_BLOCK_THREADS = 512,
    WEIR_LONE_BLOCK_BYTES = 64 << 10, /* up to here one block is faster than several that agree */
    WEIR_OPEN_WORDS = WEIR_GPU_OP_SLOTS / 32,
};

typedef struct {
    uint64_t segment, dev_segment;
    uint64_t open_ops; /* if not 0, a bitmap of tickets: jobs that did not fit in the steps */
    /* If not 0, words that get `signal`: once the awaited steps are finished, and on leaving. */
    uint64_t finished_word, leaving_word, signal;
    uint32_t side_stamp; /* tells this GPU's jobs from those of the process's other GPUs */
    uint32_t linger_ns;  /* how long a kernel that does not block stays idle */
    uint8_t count;
    uint8_t blocks_stream;    /* until the awaited steps are finished */
    uint8_t others_come_late; /* only in case a peer has opened a job on a window */
    uint8_t has_others;       /* there is more to advance than the awaited steps */
} weir_launch_header_t;

typedef struct {
    weir_launch_header_t header;
    weir_work_t works[WEIR_MOST_WORKS];
} weir_launch_t;

/* Smaller parameters launch faster. */
typedef struct {
    weir_launch_header_t header;
    weir_work_t works[1];
} weir_small_launch_t;

enum {
    WEIR_WORK_SLOTS = 8,
    WEIR_WORK_LL_WORDS = sizeof(weir_work_t) / 4,

};

/* Where one block of a ferry stands by for further jobs. It lies in pinned memory. */
typedef struct {
    /* The CPU's: a step as packets, and then the number of the last launch that is to leave. */
    uint64_t words[WEIR_WORK_LL_WORDS + 1] WEIR_ALIGNED(128);
    /* The block's: the stamp of the last job that it has seen to, and the last launch to leave. */
    uint64_t visited WEIR_ALIGNED(64);
    uint64_t left;
} weir_work_slot_t;

typedef struct {
    weir_launch_header_t header;
    uint64_t work_slots;              /* if not 0, it has a block for each */
    uint64_t stamps[WEIR_WORK_SLOTS]; /* those of their further jobs count on from these */
    weir_work_t works[WEIR_WORK_SLOTS];
} weir_copy_launch_t;

#endif
