/* The parameters of the windows' kernel. Compiled as C and as CUDA. */
#ifndef WEIR_RMA_LAUNCH_H
#define WEIR_RMA_LAUNCH_H

#include "gpu/wait_ctx.h"

/* An RMA op: an access to mapped memory. A signal or wait has its word at `to`, and its value in
 * `from`. */
typedef struct {
    uint64_t to, from, bytes;
    uint32_t detail; /* of a wait, for the watchdog */
    uint8_t kind, compare, same_gpu;
} weir_rma_op_t;

enum { WEIR_MOST_RMA_OPS = 12 };

typedef struct {
    weir_wait_ctx_t wait_ctx;
    uint32_t count;
    weir_rma_op_t ops[WEIR_MOST_RMA_OPS];
} weir_window_launch_t;

#endif
