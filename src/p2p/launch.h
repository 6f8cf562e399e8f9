/* The parameters of the single-op and tile kernels. Compiled as C and as CUDA. */
#ifndef WEIR_P2P_LAUNCH_H
#define WEIR_P2P_LAUNCH_H

#include "gpu/layout.h"

enum { WEIR_COPY_TILE_BYTES = 32 << 10 };

typedef struct {
    weir_wait_ctx_t wait_ctx; /* the op slot's `done` word stops the wait */
    weir_work_t work;
} weir_single_op_launch_t;

#endif
