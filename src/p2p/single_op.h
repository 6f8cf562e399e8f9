/* Kernels that move one message alone, with no claims: by one block, by a grid, or in tiles. */
#ifndef WEIR_P2P_SINGLE_OP_H
#define WEIR_P2P_SINGLE_OP_H

#include "p2p/request.h"

/* With the progress lock, for a complete blocking batch that begins with `op`. Returns
 * whether these kernels are to run the batch, and sets op->is_single_op if no other may help. */
bool weir_single_op_choose(weir_batch_t *batch, weir_gpu_op_t *op, bool is_in_node);

/* Without the progress lock. */
weir_status_t weir_single_op_launch(const weir_batch_t *batch, weir_queue_t *queue);

/* Both need the progress lock, and a receive whose `desc` is zero-copy from an exposed buffer. Call
 * the second on each poll, until the op slot is done. */
bool weir_tiles_suit_now(const weir_request_t *receive);
void weir_tiles_progress_now(weir_request_t *receive);

#endif
