/*
 * Part of <weir/device.cuh>, and not for direct use: what users' kernels share with the library.
 * Kernels are compiled with it, so any change needs a new WEIR_DEVICE_LAYOUT.
 */
#ifndef WEIR_DETAIL_LAYOUT_H
#define WEIR_DETAIL_LAYOUT_H

#include <stdbool.h>
#include <weir/weir.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { WEIR_DEVICE_LAYOUT = 5 };

/* Waiting -------------------------------------------------------------------------------------- */

/* The pinned words through which a spinning kernel and the CPU reach each other. */
typedef struct {
    uint64_t stop, stop_at; /* the wait is given up once the word at `stop` reaches `stop_at` */
    uint64_t heartbeat;     /* where the kernel tells the watchdog of a long wait */
} weir_spin_words_t;

typedef struct {
    uint64_t abort_word;
} weir_device_comm_t;

/* Commands from kernels to the CPU ------------------------------------------------------------- */

enum { WEIR_CMD_BYTES = 4096 - 64 };

/* The FIFO's reader defines the meaning of the fields after the stamp. Longer data run on over the
 * next cells of the FIFO. */
typedef struct {
    uint64_t stamp __attribute__((aligned(64))); /* the command's number plus one, once complete */
    uint64_t offset, bytes, value;
    int32_t peer, kind;
    uint64_t signal_offset, turn;
    uint32_t signal_op;
    char data[WEIR_CMD_BYTES] __attribute__((aligned(64)));
} weir_proxy_cmd_t;

/* The doorbell --------------------------------------------------------------------------------- */

/* The registered memory that a put may come from: what peers put to, and a window's staging slots.
 */
enum { WEIR_SOURCE_EXPOSED, WEIR_SOURCE_STAGING, WEIR_SOURCES };

/* What a kernel needs to post puts to one peer on another node. */
typedef struct {
    uint64_t sources, targets; /* the transport's lists of memory; 0 if the peer has no doorbell */
    uint64_t base, bytes, staging;
    uint32_t target; /* the peer's place in its list */
    bool same_gpu;
    bool has_one_domain; /* a fence of the GPU's scope orders all of this rank's kernels */
} weir_doorbell_t;

typedef struct {
    uint64_t from, to; /* offsets in the source, and in the peer's exposed memory */
    uint32_t bytes, source;
} weir_post_put_t;

typedef enum { WEIR_POST_PENDING, WEIR_POST_LANDED, WEIR_POST_FAILED } weir_post_state_t;

enum { WEIR_STAGING_SLOTS = 32, WEIR_STAGED_BYTES = (64 << 10) - 128 };

typedef struct {
    uint64_t tickets __attribute__((aligned(128)));
    uint64_t turn, signal;
    char data[WEIR_STAGED_BYTES] __attribute__((aligned(128)));
} weir_staging_slot_t;

/* Plans ---------------------------------------------------------------------------------------- */

enum { WEIR_PLAN_SLOTS = 2 };

/* The rounds that each side has finished. No parameter counts them, so a launch can be replayed.
 * Reading another GPU's memory is slow, so between two GPUs each side has its own copy. */
typedef struct {
    uint64_t filled __attribute__((aligned(64)));
    uint64_t drained;
    uint64_t started; /* a hint: the rounds that the sender has begun to fill */
    /* With a doorbell: its address, and offsets in the peer's memory. */
    uint64_t doorbell, peers_slot, peers_count;
} weir_plan_chunk_flags_t;

typedef enum {
    WEIR_FAULT_COUNT, /* that a transfer has no room for */
    WEIR_FAULT_INDEX,
    /* The rest are in calls of users' kernels. */
    WEIR_FAULT_BUFFER_COUNT,
    WEIR_FAULT_BUFFER,
    WEIR_FAULT_ARGUMENTS, /* the value is the collective's signature */
    WEIR_FAULT_MISMATCH,  /* likewise the peer's, and the position is its chunk */
} weir_fault_kind_t;

/* In pinned memory: why a plan's mover aborts the communicator. */
typedef struct {
    uint64_t claims; /* the thread that raises this first writes the rest */
    uint64_t is_written;
    uint64_t position, kind, value;
    uint64_t alert;
} weir_plan_fault_t;

/* A list of indices that the program may rewrite. */
typedef struct {
    uint64_t element_bytes; /* 0 in any other list */
    uint64_t elements, fault;
    uint32_t index_bytes, position;
} weir_plan_list_t;

/* A chunk: part of a message, which one crew moves between a buffer and a slot in units of one
 * size. Each element is a run of units, and the runs form an array or a list. */
typedef struct {
    uint64_t buffer, offsets; /* `offsets`, if not 0, lists where each run lies */
    union {
        int64_t strides[WEIR_MOST_DIMENSIONS];
        weir_plan_list_t list;
    };
    /* Units in a run, then the axes from the fastest; and where in them the chunk begins. */
    uint32_t counts[1 + WEIR_MOST_DIMENSIONS], start[1 + WEIR_MOST_DIMENSIONS];
    uint64_t slot, slot_stride;
    uint64_t flags, peers_flags; /* the copy that this side reads, and the other's; often one */
    uint32_t units;
    uint8_t unit_bytes, dimensions, sends;
    uint8_t same_gpu : 1, uses_ll : 1;
    uint8_t is_unaligned : 1; /* so its LL words are gathered from single bytes */
    uint8_t has_doorbell : 1;
} weir_plan_chunk_t;

/* The addresses of the pinned words that tell the CPU of a round for which it has had no call. */
typedef struct {
    uint64_t word; /* of 32 bits, which the CPU polls for many objects; 0 if it need not be told */
    uint64_t rounds; /* two counts of the rounds that have begun: to receive, and to send */
} weir_plan_alert_t;

typedef struct {
    uint64_t chunks;
    weir_plan_alert_t alert;
    weir_spin_words_t spin;
    uint32_t sends, receives; /* counts of chunks, in that order */
    uint64_t timers[2];       /* of starts and of waits, for the profile; or 0 */
} weir_device_plan_t;

/* Plans that vary ------------------------------------------------------------------------------ */

#define WEIR_NO_BUFFER UINT32_MAX

/* What else there is to know of a chunk that varies. */
typedef struct {
    uint64_t header; /* if not 0, the word in the first slot that carries its message's count */
    uint64_t count_word, fault;
    uint64_t first_byte;
    uint32_t capacity, element_bytes, most_bytes;
    uint32_t buffer, position, count_bytes;
} weir_plan_note_t;

/* What a reverse plan combines one message into. The chunk spans it, in units of the type. */
typedef struct {
    weir_plan_chunk_t chunk;
    uint64_t source, count_word; /* the latter may be 0 */
    uint32_t count_bytes, element_units, buffer, unused;
} weir_plan_target_t;

/* A cell is a part of the targets that each message names wholly or not at all. Its sources are
 * listed from `first_source` to the next cell's. */
typedef struct {
    uint64_t address;
    uint32_t buffer, first_source;
} weir_plan_cell_t;

typedef struct {
    uint64_t targets, cells, sources; /* without cells, the kernel compares addresses */
    uint64_t received;                /* a source counts units from here */
    uint32_t target_count, cell_count, cell_units;
    uint8_t type, op, unit_bytes;
    uint64_t shift_count;
} weir_plan_combining_launch_t;

/* One of a plan's buffers, as it was made. */
typedef struct {
    uint64_t address;
    uint32_t argument, alignment; /* of a binding's pointer, and of the distance to that */
} weir_plan_origin_t;

/* In GPU memory, for users' kernels. The origins follow it. */
typedef struct {
    weir_plan_combining_launch_t combining;
    uint64_t arrivals; /* of the parts that have awaited this round */
} weir_varying_state_t;

typedef struct {
    weir_device_plan_t plan;
    uint64_t notes, state, fault;
    /* The binding: the pointers, unless all buffers have moved alike, and a distance on top. */
    void *const *buffers;
    uint64_t distance;
    uint32_t argument_count, buffer_count;
    uint32_t combined_bytes; /* of a value; 0 if there is nothing to combine */
} weir_device_varying_plan_t;

typedef struct {
    weir_device_varying_plan_t varying;
} weir_doorbell_plan_t;

/* Collectives ---------------------------------------------------------------------------------- */

enum {
    WEIR_STEP_WORDS = 128, /* of a message; the first is the call's signature */
    WEIR_STEP_PEERS = 7,
    WEIR_MOST_STEPS = 32,
};

/* A signature has a byte for the op, one for the type, and then the count. These stand for ops. */
enum { WEIR_SIGNATURE_BARRIER = 254, WEIR_SIGNATURE_DOT = 255 };

/* What the watchdog hears of a wait for the rank's other parts. */
#define WEIR_PARTS_DETAIL (UINT32_MAX - 1)

typedef struct {
    weir_plan_chunk_t chunk;
    uint32_t index; /* in the plan */
} weir_step_chunk_t;

/* A rank sends its total so far, receives others', and combines those in order. */
typedef struct {
    uint32_t sends, receives;
    uint32_t inputs, own_place; /* its own total is among the inputs, unless that lies past them */
    weir_step_chunk_t chunks[2 * WEIR_STEP_PEERS];
} weir_collective_step_t;

/* In GPU memory. */
typedef struct {
    uint64_t total[WEIR_STEP_WORDS];
    uint64_t received[WEIR_STEP_PEERS][WEIR_STEP_WORDS];
    uint64_t sum[WEIR_STEP_WORDS]; /* of a dot product's parts; zero between calls */
    uint64_t round, result;
    uint64_t arrivals, meetings; /* of the rank's parts */
    weir_plan_alert_t alert;
    weir_spin_words_t spin;
    uint64_t fault;
    weir_collective_step_t steps[WEIR_MOST_STEPS];
} weir_collectives_state_t;

typedef struct {
    weir_collectives_state_t *state;
    uint32_t steps;
    uint64_t barrier_timer, allreduce_timer, dot_timer;
} weir_device_collectives_t;

/* Windows -------------------------------------------------------------------------------------- */

enum {
    WEIR_WINDOW_FIFO_DEPTH = 128,
    WEIR_EAGER_PUT_BYTES = 64 << 10, /* the most that one command puts */
    WEIR_WINDOW_FIFO_SLACK = WEIR_EAGER_PUT_BYTES / sizeof(weir_proxy_cmd_t),
};

/* A signal op says how a command changes its word. It is 0 for not at all, or the bytes to set. */
enum {
    WEIR_SIGNAL_OP_ADD = 16,    /* to a 64-bit word */
    WEIR_SIGNAL_OP_AWAITED = 32 /* a flag beside that: the kernel waits until it has landed */
};

/* What the watchdog hears of a wait for a peer of a window. It is its own inverse. */
#define WEIR_PUSH_DETAIL(peer) (UINT32_MAX - 1 - (peer))

/* What the CPU has heard from a rank. */
typedef struct {
    uint64_t credit;      /* all that it has returned */
    uint64_t cmds_landed; /* the stamp of the latest awaited command to have landed there */
} weir_window_answers_t;

/* In pinned memory. Each rank's answers follow it. */
typedef struct {
    weir_spin_words_t spin __attribute__((aligned(64)));
    uint64_t heartbeat;
    uint64_t cmds_taken __attribute__((aligned(64)));
    uint64_t alert; /* the address of a word that users' kernels set after writing here */
    uint64_t peers, wait_timer; /* for the profile. In a handle they would cost registers */
    uint64_t refused __attribute__((aligned(64))); /* if set, the next three describe the access */
    uint64_t refused_peer, refused_offset, refused_bytes;
    uint64_t lost_peer; /* if not 0, one more than a rank to which a post has failed */
    /* Kernels' puts and signals, to be passed on. A command's data do not wrap around. */
    weir_proxy_cmd_t cmds[WEIR_WINDOW_FIFO_DEPTH + WEIR_WINDOW_FIFO_SLACK];
} weir_window_page_t;

/* A rank's part of a window. */
typedef struct {
    uint64_t address; /* 0 if the memory is reached through the CPU */
    uint64_t bytes, page, cmds_pushed;
    int32_t rank;
    uint32_t same_gpu : 1, is_profiled : 1;
    uint32_t has_atomics; /* a kernel's add is atomic with all others to that memory */
    uint64_t timer;       /* of puts; kernels read it through the page */
} weir_device_peer_t;

typedef struct {
    weir_device_peer_t own;
    uint64_t peers;
    int32_t size;
} weir_device_window_t;

typedef struct {
    weir_device_peer_t plain;
    weir_doorbell_t doorbell;
} weir_doorbell_peer_t;

typedef struct {
    weir_device_window_t plain;
    uint64_t doorbells; /* one for each rank; or 0 */
} weir_doorbell_window_t;

weir_status_t weir_comm_export(weir_comm_t *comm, weir_stream_t *stream, int layout,
                               weir_device_comm_t *device);
weir_status_t weir_plan_export(weir_plan_t *plan, int layout, weir_device_plan_t *device);
weir_status_t weir_plan_export_varying(weir_plan_t *plan, int layout,
                                       weir_device_varying_plan_t *device);
weir_status_t weir_collectives_export(weir_comm_t *comm, weir_stream_t *stream, int layout,
                                      weir_plan_t **plan, weir_device_collectives_t *device);
weir_status_t weir_window_export(weir_window_t *window, weir_stream_t *stream, int layout,
                                 weir_device_window_t *device);
weir_status_t weir_plan_export_doorbell(weir_plan_t *plan, int layout, int post_version,
                                        weir_doorbell_plan_t *device);
weir_status_t weir_window_export_doorbell(weir_window_t *window, weir_stream_t *stream, int layout,
                                          int post_version, weir_doorbell_window_t *device);

#ifdef __cplusplus
}
#endif

#endif
