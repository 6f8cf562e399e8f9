/* Kernels that move one message alone, with no claims: a small one, or a large one in tiles. */
#ifndef WEIR_P2P_SINGLE_OP_H
#define WEIR_P2P_SINGLE_OP_H

#include "p2p/request.h"

/* Wants the lock. For a blocking batch that begins with `op` and has its other operations: decides
 * whether these kernels take it, and sets op->is_single_op. */
void weir_single_op_choose(weir_batch_t *batch, weir_gpu_op_t *op);

/* Without the lock. */
weir_status_t weir_single_op_launch(const weir_batch_t *batch, weir_queue_t *queue);

/* These two want the lock, and a receive whose `desc` is a copy from a buffer that is exposed. Call
 * the second on each poll, until its op slot is done. */
bool weir_tiles_suit_now(const weir_request_t *receive);
void weir_tiles_progress_now(weir_request_t *receive);

#endif
