/* The parameters of the plans' kernel. Compiled as C and as CUDA. */
#ifndef WEIR_PLAN_LAUNCH_H
#define WEIR_PLAN_LAUNCH_H

#include "gpu/wait_ctx.h"

typedef struct {
    weir_wait_ctx_t wait_ctx;
    uint64_t chunks;
    uint64_t stream_wait;          /* if not 0, the stream wait's word, which the kernel clears */
    uint32_t firsts[2], counts[2]; /* of the chunks to send, and to receive */
} weir_plan_launch_t;

#endif
