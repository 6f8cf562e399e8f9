/* The wait context: what a waiting kernel needs to see an abort and to advance open operations.
 * Compiled as C and as CUDA. */
#ifndef WEIR_GPU_WAIT_CTX_H
#define WEIR_GPU_WAIT_CTX_H

#include <weir/detail/layout.h>

typedef struct {
    weir_spin_words_t spin;
    uint64_t segment, dev_segment, open_ops;
    uint32_t side_stamp;
} weir_wait_ctx_t;

#endif
