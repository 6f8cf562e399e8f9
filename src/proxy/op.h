/* A proxy op is a side of a transfer that a CPU runs. */
#ifndef WEIR_PROXY_OP_H
#define WEIR_PROXY_OP_H

#include "gpu/staging.h"

/* Copies between host memory and a ring or LL words in shared memory. */
typedef struct {
    weir_side_t side;
    weir_xfer_desc_t desc;
    uint64_t round;
    unsigned slot;
    bool is_finished;
} weir_proxy_op_t;

weir_proxy_op_t weir_proxy_op(const void *buffer, bool sends, const weir_process_t *owner,
                              const weir_xfer_desc_t *desc);

/* Returns whether data moved. */
bool weir_proxy_op_advance(weir_proxy_op_t *op);

#endif
