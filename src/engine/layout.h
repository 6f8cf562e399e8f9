/*
 * What CPUs and kernels share. Compiled as C and as CUDA.
 *
 * Each process has one segment of pinned shared memory, and an arena on each GPU that it uses.
 */
#ifndef WEIR_ENGINE_LAYOUT_H
#define WEIR_ENGINE_LAYOUT_H

#include "engine/lookout.h"

#include <stdint.h>

#define WEIR_ALIGNED(bytes) __attribute__((aligned(bytes)))

enum {
    WEIR_GPU_TICKETS = 8192, /* pinned, each with a twin in every arena */
    WEIR_TICKETS = 1 << 18,  /* the rest serve host streams, and take memory when touched */
    WEIR_PACKET_BYTES = 128, /* the largest message that travels as packets */
    WEIR_MOST_LANES = 128,
    WEIR_PAGE_BYTES = 16 << 10, /* the unit of staging memory */
    WEIR_HOST_PAGES = 2048,
    WEIR_DEVICE_PAGES = 2048,
    WEIR_ROUND_BITS = 24,
    WEIR_SEGMENT_HEADER_BYTES = 64 << 10,
    WEIR_OFFER_BYTES = 192,
};

typedef enum {
    WEIR_ROUTE_NONE,    /* not known yet, or a CPU finishes the job */
    WEIR_ROUTE_PACKETS, /* the sender writes packets into the home ticket */
    WEIR_ROUTE_RING,    /* the sender fills slots of staging memory, and the receiver drains them */
    WEIR_ROUTE_COPY,    /* this end copies to or from the other's buffer */
    WEIR_ROUTE_LEND,    /* this end lets the other do that */
} weir_route_t;

/* How one message moves. Chunk c uses lane c % lanes, in round c / lanes. */
typedef struct {
    uint64_t bytes;
    uint64_t data;  /* a ring's offset in its segment or arena; for a copy, the other buffer */
    uint64_t stamp; /* above what any earlier message left in the same flags */
    uint32_t chunk_kib;
    uint16_t home; /* a ring's first page, else the receiver's ticket */
    uint8_t lanes;
    uint8_t route : 3;
    uint8_t data_on_device : 1;
    uint8_t flags_on_device : 1; /* a copy without them has no handshake: CPUs order it */
    uint8_t same_gpu : 1;        /* so fences need not reach the whole system */
    uint8_t lender_is_ready : 1; /* its stream had reached it by the time of the match */
} weir_order_t;

/* One end of a message. Its home is the process that holds the flags and the staging memory. */
typedef struct {
    uint64_t buffer;
    uint64_t home_segment, home_arena;
    uint64_t sends;
} weir_end_t;

/* Four bytes of data with the low half of a generation above them, in one indivisible word. A
 * reader that finds the generation has the data too, with no fence and no second round trip. */
typedef uint64_t weir_packet_t;

enum { WEIR_DESCRIPTOR_PACKETS = 8, WEIR_DATA_PACKETS = WEIR_PACKET_BYTES / 4 };

/* The record of one operation on a stream or a GPU. Each use has a higher generation, so nothing in
 * it is ever reset, and a late reader finds "this generation or later". */
typedef struct {
    uint64_t reached WEIR_ALIGNED(64); /* its stream has come to it */
    uint64_t done;                     /* a store here releases every wait for it */
    weir_packet_t order[WEIR_DESCRIPTOR_PACKETS] WEIR_ALIGNED(64);
    weir_packet_t end[WEIR_DESCRIPTOR_PACKETS];
    weir_packet_t packets[WEIR_DATA_PACKETS];
    uint64_t offer[WEIR_OFFER_BYTES / 8]; /* the message layer's */
} weir_ticket_t;

/* A ticket's counterpart in GPU memory. */
typedef struct {
    weir_packet_t packets[WEIR_DATA_PACKETS] WEIR_ALIGNED(128);
    weir_packet_t order[WEIR_DESCRIPTOR_PACKETS]; /* relayed from the ticket, once it is reached */
    uint64_t scouted;                             /* a block has looked there in vain */
    uint64_t lent, copied;                        /* the handshake of a single copy */
    uint64_t has_loan;                            /* so the tiles may be copied */
    uint64_t finished;
    uint64_t chunks_moved; /* below the generation, as an abort leaves a count unfinished */
    /* The generation, above the number of rounds that blocks have taken. */
    uint64_t claims[WEIR_MOST_LANES] WEIR_ALIGNED(128);
} weir_twin_t;

/* Each holds the ring's stamp plus the rounds that its writer has finished in the lane. */
typedef struct {
    uint64_t filled WEIR_ALIGNED(64);
    uint64_t drained WEIR_ALIGNED(64);
} weir_lane_flags_t;

typedef struct {
    char header[WEIR_SEGMENT_HEADER_BYTES];
    weir_lane_flags_t flags[WEIR_HOST_PAGES + WEIR_DEVICE_PAGES];
    char staging[WEIR_HOST_PAGES][WEIR_PAGE_BYTES];
    weir_ticket_t tickets[WEIR_TICKETS];
} weir_segment_t;

typedef struct {
    char staging[WEIR_DEVICE_PAGES][WEIR_PAGE_BYTES];
    weir_lane_flags_t flags[WEIR_HOST_PAGES + WEIR_DEVICE_PAGES];
    weir_twin_t twins[WEIR_GPU_TICKETS];
} weir_arena_t;

/* A kernel's parameters ---------------------------------------------------------------------- */

enum {
    WEIR_STEP_START = 1,     /* the stream reaches the job with this kernel */
    WEIR_STEP_AWAIT = 2,     /* the kernel is here to finish the job */
    WEIR_STEP_GATED = 4,     /* its own stream may not have reached it yet */
    WEIR_STEP_WATCH = 8,     /* others move the bytes */
    WEIR_STEP_SCOUTED = 16,  /* it has its order, and is reached */
    WEIR_STEP_FOLLOWED = 32, /* by another job, within the same call of the program's */
    WEIR_STEP_TILED = 64,    /* the next two kernels copy and finish it */
};

typedef struct {
    weir_end_t end;
    weir_order_t order;
    uint64_t generation;
    uint16_t ticket;
    uint16_t flags;
    uint32_t first_block; /* takes lane 0, so that the steps of a launch run side by side */
} weir_step_t;

enum {
    WEIR_LINGER_NS = 30 * 1000, /* the longest wait of a kernel that does not block its stream */
    WEIR_MOST_STEPS = 16,
    WEIR_BLOCK_THREADS = 256,
    WEIR_LONE_BLOCK_THREADS = 512,
    WEIR_LONE_BLOCK_BYTES = 64 << 10, /* up to here one block is faster than several that agree */
    WEIR_OPEN_WORDS = WEIR_GPU_TICKETS / 32,
};

typedef struct {
    uint64_t segment, arena;
    uint64_t open_jobs; /* if not 0, a bitmap of tickets: jobs that did not fit in the steps */
    /* If not 0, words that get `signal`: once the awaited steps are finished, and on leaving. */
    uint64_t finished_word, leaving_word, signal;
    uint32_t end_stamp; /* tells this GPU's jobs from those of the process's other GPUs */
    uint32_t linger_ns; /* how long a kernel that does not block stays idle */
    uint8_t count;
    uint8_t blocks_stream;  /* until the awaited steps are finished */
    uint8_t sweeps_late;    /* only in case a peer has opened a job on a window */
    uint8_t has_bystanders; /* there is more to advance than the awaited steps */
} weir_launch_header_t;

typedef struct {
    weir_launch_header_t header;
    weir_step_t steps[WEIR_MOST_STEPS];
} weir_launch_t;

/* Smaller parameters launch faster. */
typedef struct {
    weir_launch_header_t header;
    weir_step_t steps[1];
} weir_small_launch_t;

enum {
    WEIR_MOST_FERRIED = 8,
    WEIR_STEP_PACKETS = sizeof(weir_step_t) / 4,
    /* About as long as a launch, so the program's next kernel would not have ended any sooner. */
    WEIR_STANDBY_NS = 10 * 1000,
};

/* Where one block of a ferry stands by for further jobs. It lies in pinned memory. */
typedef struct {
    /* The CPU's: a step as packets, and then the number of the last launch that is to leave. */
    uint64_t words[WEIR_STEP_PACKETS + 1] WEIR_ALIGNED(128);
    /* The block's: the stamp of the last job that it has seen to, and the last launch to leave. */
    uint64_t visited WEIR_ALIGNED(64);
    uint64_t left;
} weir_berth_t;

typedef struct {
    weir_launch_header_t header;
    uint64_t berths;                    /* if not 0, it has a block for each */
    uint64_t stamps[WEIR_MOST_FERRIED]; /* those of their further jobs count on from these */
    weir_step_t steps[WEIR_MOST_FERRIED];
} weir_ferry_launch_t;

enum { WEIR_COPY_TILE_BYTES = 32 << 10 };

typedef struct {
    weir_lookout_t lookout; /* its ticket tells of an abort */
    weir_step_t step;
} weir_solo_launch_t;

#endif
