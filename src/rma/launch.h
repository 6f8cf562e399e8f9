/* The parameters of the windows' kernels. Compiled as C and as CUDA. */
#ifndef WEIR_RMA_LAUNCH_H
#define WEIR_RMA_LAUNCH_H

#include "gpu/landing_queue.h"
#include "gpu/wait_ctx.h"

/* An RMA op: an access to mapped memory. A signal or wait has its word at `to`, and its value in
 * `from`. An add is a signal whose `bytes` are that signal op. For an op that is pushed to the FIFO
 * instead, `to` is an offset in the peer's window. */
typedef struct {
    uint64_t to, from, bytes;
    uint32_t detail; /* of a wait, for the watchdog; of a push, the peer */
    uint8_t kind, compare, same_gpu;
    uint8_t pushed; /* the ops from here that are one command: a put, a signal, or both */
} weir_rma_op_t;

enum { WEIR_MOST_RMA_OPS = 12 };

typedef struct {
    weir_wait_ctx_t wait_ctx;
    uint32_t count;
    weir_rma_op_t ops[WEIR_MOST_RMA_OPS];
} weir_window_launch_t;

/* A push first waits until its peer has returned `credit`, or a stopped peer would hold up the
 * FIFO for all others. */
typedef struct {
    uint64_t turn, credit;
} weir_push_t;

/* For a launch that pushes, or whose waits land puts. */
typedef struct {
    weir_window_launch_t launch;
    uint64_t page, cmds_pushed;
    weir_landing_ref_t landing; /* as in the window */
    weir_push_t pushes[WEIR_MOST_RMA_OPS];
} weir_indirect_launch_t;

/* A put, a signal or both, which the kernel posts itself. */
typedef struct {
    weir_doorbell_t doorbell;
    uint64_t from, offset, bytes, signal_offset, value;
    uint32_t signal_bytes;
    int32_t peer;
} weir_doorbell_op_t;

enum { WEIR_MOST_DOORBELL_OPS = 6 };

/* A put of more than WEIR_STAGED_BYTES is alone in its launch, and has no signal. */
typedef struct {
    uint64_t page;
    uint32_t count;
    weir_doorbell_op_t ops[WEIR_MOST_DOORBELL_OPS];
} weir_doorbell_launch_t;

typedef struct {
    weir_landing_ref_t landing;
    uint64_t leaving_word, number; /* the word gets the launch's number on exit */
} weir_landing_launch_t;

#endif
