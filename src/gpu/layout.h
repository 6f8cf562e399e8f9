/*
 * What CPUs and kernels share. Compiled as C and as CUDA.
 *
 * Each process has a segment of pinned shared memory, and a device segment on each GPU that it
 * uses. An operation is one side of a message: the send or the receive. It is triggered once its
 * stream has come to it.
 */
#ifndef WEIR_GPU_LAYOUT_H
#define WEIR_GPU_LAYOUT_H

#include "base/polling.h"
#include "gpu/wait_ctx.h"

#include <stdint.h>

#define WEIR_ALIGNED(bytes) __attribute__((aligned(bytes)))

enum {
    WEIR_GPU_OP_SLOTS = 8192,      /* pinned, with a device state on each GPU */
    WEIR_OP_SLOTS = 1 << 18,       /* the rest serve host streams, and take memory when touched */
    WEIR_LL_BYTES = 128,           /* the largest message whose LL words fit in an op slot */
    WEIR_LONG_LL_BYTES = 16 << 10, /* between kernels, LL words in staging memory go up to here */
    WEIR_MOST_SLOTS = 128,
    WEIR_MOST_NETWORK_SLOTS = 16, /* and of any ring in host memory */
    WEIR_PAGE_BYTES = 16 << 10,   /* the unit of staging memory */
    WEIR_HOST_PAGES = 2048,
    WEIR_RING_PAGES = 1536, /* in the device segment, followed by the pages for LL words */
    WEIR_DEVICE_PAGES = WEIR_RING_PAGES + 384,
    WEIR_ROUND_BITS = 24,
    WEIR_SEGMENT_HEADER_BYTES = 64 << 10,
    WEIR_POSTED_RECV_BYTES = 128,
    WEIR_MOST_CONTEXTS = 1 << 15, /* a communicator takes two */
    WEIR_MOST_WINDOWS = 1 << 14,  /* that one GPU uses */
    WEIR_MOST_BRANCHES = 96,      /* of graphs with messages: more than gpu/occupancy.h admits */
    WEIR_RELAYED_LAUNCH_WORDS = 192,
};

typedef enum {
    WEIR_PROTO_NONE,   /* not known yet, or a CPU finishes the operation */
    WEIR_PROTO_LL,     /* the sender writes LL words to the owner's memory */
    WEIR_PROTO_RING,   /* the sender fills slots of staging memory, and the receiver drains them */
    WEIR_PROTO_ZCOPY,  /* zero-copy: the receiver reads the sender's buffer */
    WEIR_PROTO_EXPOSE, /* zero-copy: the sender exposes its buffer for that */
} weir_proto_t;

/* The transfer descriptor: how one side moves a message. Chunk c uses slot c % slots in round
 * c / slots. Addresses are as that side's kernels see them. */
typedef struct {
    uint64_t bytes;
    uint64_t data;  /* an address in GPU memory, or else a ring's offset in the owner's segment */
    uint64_t stamp; /* tells its flags from those that earlier messages left in the same words */
    /* Flags on the device, a word for each page. A load from another GPU is slow, so the words that
     * a side polls are in its own memory, if the other side reaches that. */
    uint64_t polled, raised;
    uint32_t chunk_kib;
    uint16_t owner; /* a ring's first page, else the receiver's op slot */
    uint8_t slots;
    uint8_t proto : 3;
    uint8_t data_on_device : 1;
    uint8_t flags_on_device : 1; /* zero-copy without them has no handshake: CPUs order it */
    uint8_t is_hidden : 1;       /* from CPUs, as its flags are only on the device */
    uint8_t same_gpu : 1;        /* so fences need not reach the whole system */
    uint8_t is_exposed : 1;      /* the exposing side is already known to be triggered */
} weir_xfer_desc_t;

/* One side's addresses. The owner is the process that holds the staging buffer. */
typedef struct {
    uint64_t buffer, owner_segment;
    uint32_t sends;
    uint32_t may_be_taken_over; /* see gpu/takeover.c */
} weir_side_t;

/* As in NCCL's LL protocol: four bytes of data below the low half of a generation, in one atomic
 * word. A reader that finds the generation has the data too, with no fence or second read. */
typedef uint64_t weir_ll_word_t;

enum {
    WEIR_DESC_LL_WORDS = sizeof(weir_xfer_desc_t) / 4,
    WEIR_SIDE_LL_WORDS = sizeof(weir_side_t) / 4,
    WEIR_DATA_LL_WORDS = WEIR_LL_BYTES / 4,
};

/* An op slot is the record of one operation on a stream or a GPU. Each use has a higher generation,
 * so no word is ever reset, and a late reader finds "this generation or later". */
typedef struct {
    uint64_t triggered WEIR_ALIGNED(64); /* its stream has come to it */
    uint64_t done;                       /* a store here releases every wait for the operation */
    uint64_t wants_help; /* a lone block is moving chunks that a whole grid should */
    uint64_t copied;     /* the generation, above the chunks that the copy engine has moved */
    uint64_t is_queued;  /* both sides are triggered, and wait only for a ring */
    uint64_t withdrawn;  /* an abort has taken back a send's buffer, which may still be read */
    weir_ll_word_t side[WEIR_SIDE_LL_WORDS] WEIR_ALIGNED(64);
    weir_ll_word_t desc[WEIR_DESC_LL_WORDS] WEIR_ALIGNED(128);
    weir_ll_word_t ll_words[WEIR_DATA_LL_WORDS] WEIR_ALIGNED(128);
    uint64_t posted_recv[WEIR_POSTED_RECV_BYTES / 8]; /* see p2p/sender_match.c */
} weir_op_slot_t;

/* The device state: an op slot's counterpart in GPU memory. */
typedef struct {
    weir_ll_word_t ll_words[WEIR_DATA_LL_WORDS] WEIR_ALIGNED(128);
    weir_ll_word_t desc[WEIR_DESC_LL_WORDS]; /* copied from the op slot, once triggered */
    uint64_t checked_by;      /* the latest launch to find it triggered, and not aborted */
    uint64_t desc_is_missing; /* a block has read the op slot in vain */
    uint64_t handshake;       /* zero-copy: the other side has exposed its buffer, or has copied */
    uint64_t may_copy;        /* see p2p/tiles_kernel.h */
    uint64_t taken_over;      /* by the copy engine, so blocks give their claims back */
    uint64_t finished;
    uint64_t has_shrunk;   /* a block has left the first of two launches that awaits it */
    uint64_t has_no_rest;  /* the wide-op kernel has moved every chunk */
    uint64_t chunks_moved; /* below the generation, as an abort leaves a count unfinished */
    /* For each slot: the generation, above the number of rounds that blocks have claimed. */
    uint64_t claims[WEIR_MOST_SLOTS] WEIR_ALIGNED(128);
} weir_op_dev_state_t;

/* A ring's flag holds the stamp plus the rounds that its writer has finished in the slot. */
typedef struct {
    uint64_t filled WEIR_ALIGNED(64);
    uint64_t drained WEIR_ALIGNED(64);
} weir_slot_flags_t;

enum { WEIR_MOST_REGISTRATIONS = 1024, WEIR_MOST_MAPPERS = 128 };

/* An entry of the registry: see gpu/registry.h. An id modulo WEIR_MOST_REGISTRATIONS is the entry's
 * index, and no id is used twice. */
typedef struct {
    uint64_t id WEIR_ALIGNED(64); /* 0 once the owner has begun to deregister it */
    uint64_t rkey[23];
    struct {
        uint64_t address; /* of the allocation's base, for the mapper's kernels; 0 if unmapped */
        uint64_t moment;  /* the mapper's; written before the address */
    } mappings[WEIR_MOST_MAPPERS] WEIR_ALIGNED(16);
} weir_registration_t;

typedef struct {
    char header[WEIR_SEGMENT_HEADER_BYTES];
    weir_registration_t registrations[WEIR_MOST_REGISTRATIONS];
    uint64_t abort_words[WEIR_MOST_CONTEXTS]; /* a communicator's is 1 once it is aborted */
    weir_slot_flags_t flags[WEIR_HOST_PAGES + WEIR_RING_PAGES];
    char staging[WEIR_HOST_PAGES][WEIR_PAGE_BYTES];
    weir_op_slot_t op_slots[WEIR_OP_SLOTS];
} weir_segment_t;

typedef struct {
    char staging[WEIR_DEVICE_PAGES][WEIR_PAGE_BYTES];
    weir_op_dev_state_t dev_states[WEIR_GPU_OP_SLOTS];
    /* The flags of its own rings, by page. `drained` is for receivers that cannot reach the sender.
     */
    uint64_t filled[WEIR_RING_PAGES], drained[WEIR_RING_PAGES];
    uint64_t drained_by[WEIR_MOST_MAPPERS][WEIR_RING_PAGES]; /* the flags of each mapper's rings */
    uint64_t trial_words[WEIR_MOST_MAPPERS], own_trial_words[3]; /* see gpu/trial.h */
    uint64_t landing_state WEIR_ALIGNED(128);                    /* see kernel/landing.h */
    uint64_t cmds_pushed[WEIR_MOST_WINDOWS] WEIR_ALIGNED(128);   /* the cells of each one's FIFO */
    uint64_t graph_cmds_pushed WEIR_ALIGNED(128);                /* see p2p/graph/kernel.h */
    uint64_t relayed_launches[WEIR_MOST_BRANCHES][WEIR_RELAYED_LAUNCH_WORDS] WEIR_ALIGNED(128);
} weir_dev_segment_t;

/* A kernel's parameters ------------------------------------------------------------------------ */

enum {
    WEIR_WORK_START = 1,         /* this kernel triggers the operation, which is its first */
    WEIR_WORK_AWAIT = 2,         /* the kernel is here to finish the operation */
    WEIR_WORK_CHECK_TRIGGER = 4, /* the operation may not be triggered yet */
    WEIR_WORK_POLL_ONLY = 8,     /* others move the bytes */
    WEIR_WORK_HAS_DESC = 16,     /* the operation is triggered and `desc` is valid */
    WEIR_WORK_FOLLOWED = 32,     /* by another operation of the same API call, or a second launch */
    WEIR_WORK_TILED = 64,        /* the next two kernels copy the data and finish */
    WEIR_WORK_WIDE = 128,        /* it may have several slots */
    WEIR_WORK_SHARES_BUFFER = 256, /* a CPU or another GPU may use it once it is triggered */
    WEIR_WORK_FROM_AFAR = 512,     /* a receive whose descriptor may come together with its data */
    WEIR_WORK_YIELDS = 1024,       /* to its second launch, if a window needs a kernel */
};

/* A work item: one operation's entry in a launch. */
typedef struct {
    weir_side_t side;
    weir_xfer_desc_t desc;
    uint64_t generation;
    uint16_t op_slot;
    uint16_t flags;
    uint32_t first_block; /* takes slot 0, so that a launch's work items run side by side */
} weir_work_t;

enum {
    WEIR_MOST_WORKS = 16,
    WEIR_WARP_THREADS = 32,
    WEIR_BLOCK_THREADS = 256,
    WEIR_LONE_BLOCK_THREADS = 512,
    WEIR_LONE_BLOCK_BYTES = 64 << 10,   /* up to here one block is faster than several that agree */
    WEIR_DEVICE_CHUNK_BYTES = 64 << 10, /* what a block of 512 threads holds in registers */
    WEIR_OPEN_WORDS = WEIR_GPU_OP_SLOTS / 32,
};

/* In pinned memory: what a GPU's waiting kernels advance beside their own work. */
typedef struct {
    uint32_t ops[WEIR_OPEN_WORDS] WEIR_ALIGNED(64); /* a bitmap of op slots */
    uint64_t landing_queue;                         /* its address, while it has puts */
    uint64_t window_ops; /* how many of `ops` serve peers' accesses to a window */
} weir_open_ops_t;

typedef struct {
    uint64_t segment, dev_segment;
    uint64_t open_ops; /* if not 0, a weir_open_ops_t: open operations beyond `works` */
    /* If not 0, these words get `signal`: when the awaited work is finished, and on exit. */
    uint64_t finished_word, leaving_word, signal;
    uint32_t side_stamp; /* see weir_gpu_side_stamp */
    uint32_t linger_ns;  /* how long a block stays idle, except the first of a blocking kernel */
    uint32_t serial;     /* even, and one more in a second launch */
    uint8_t count;
    uint8_t blocks_stream;        /* until the awaited work is finished */
    uint8_t others_come_late;     /* `open_ops` is only for what peers may open on a window */
    uint8_t has_others;           /* there is more to advance than the awaited work */
    uint8_t is_followed, resumes; /* the first and the second of two launches */
    uint8_t has_block_for_each_slot;
    uint8_t follows_wide_op; /* see p2p/wide_op_kernel.h */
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

/* Pinned memory that one block of a copy kernel polls for further work. */
typedef struct {
    /* From the CPU: a work item as LL words, then the number of the last launch told to exit. */
    uint64_t words[WEIR_WORK_LL_WORDS + 1] WEIR_ALIGNED(128);
    /* From the block: the stamp of the last work item handled, and the last launch that exited. */
    uint64_t visited WEIR_ALIGNED(64);
    uint64_t left;
} weir_work_slot_t;

typedef struct {
    weir_launch_header_t header;
    uint64_t work_slots;              /* if not 0, the kernel has a block for each */
    uint64_t stamps[WEIR_WORK_SLOTS]; /* each work slot's stamps count on from here */
    weir_work_t works[WEIR_WORK_SLOTS];
} weir_copy_launch_t;

#endif
