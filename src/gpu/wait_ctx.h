/* What a waiting kernel needs to see an abort and the open messages. Compiled as C and as CUDA. */
#ifndef WEIR_GPU_WAIT_CTX_H
#define WEIR_GPU_WAIT_CTX_H

#include <stdint.h>

typedef struct {
    uint64_t aborted; /* a pinned word, which is 0 until then */
    uint64_t segment, dev_segment, open_ops;
    uint32_t side_stamp;
} weir_wait_ctx_t;

#endif
