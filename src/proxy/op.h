/* The parts of a message's way that a CPU runs. */
#ifndef WEIR_PROXY_OP_H
#define WEIR_PROXY_OP_H

#include "gpu/staging.h"

/* Between host memory and a ring or packets in shared memory. */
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
bool weir_proxy_op_advance(weir_proxy_op_t *leg);

/* Between a ring of this process, or the user's own buffer, and the MPI. The two nodes' orders have
 * the same bytes and chunks. */
typedef struct weir_network_leg weir_network_leg_t;

/* A GPU buffer comes with its device, for a CUDA-aware MPI. */
typedef struct {
    weir_peer_t *peer;
    int tag;
    bool sends, uses_ring;
    void *buffer;
    weir_device_t *device;
    weir_xfer_desc_t desc;
} weir_network_plan_t;

weir_status_t weir_network_leg_create(const weir_network_plan_t *plan, weir_network_leg_t **leg);
bool weir_network_leg_advance(weir_network_leg_t *leg);
bool weir_network_leg_is_finished(const weir_network_leg_t *leg);

/* After an abort: a sender empties its remaining chunks and a receiver discards them, so that both
 * ends' MPI requests complete. */
void weir_network_leg_abandon(weir_network_leg_t *leg);

/* Answers a receiver that has not heard of the abort yet, with an abandoned leg of its own. */
void weir_network_leg_refuse(const weir_network_plan_t *plan);

/* Gives up on any request that is still open. */
void weir_network_leg_destroy(weir_network_leg_t *leg);

#endif
