/*
 * A pair is the two kernels of a message in a node. The CPU that makes the match writes both their
 * descriptors, and each has the addresses at which its own GPU sees the memory. Calls need the
 * progress lock.
 */
#ifndef WEIR_P2P_PAIR_H
#define WEIR_P2P_PAIR_H

#include "gpu/registry.h"

/* What either CPU knows of one kernel. */
typedef struct {
    weir_op_handle_t handle;
    uint64_t moment;       /* of its call: see gpu/registry.h */
    uint8_t gpu;           /* the index, in its process */
    bool spins;            /* it is on a CUDA stream, and free to wait there */
    bool uses_copy_engine; /* in a kernel's place */
} weir_end_t;

/* The arrays have the receiver first. */
typedef struct {
    const weir_process_t *processes[2];
    weir_end_t ends[2];
    int mappers[2];             /* each one's index in the other's registry */
    uint64_t own[2], others[2]; /* the device segments, as each sees them; 0 if it does not */
    bool same_gpu;
} weir_pair_t;

weir_pair_t weir_pair_of(const weir_process_t *receiver, weir_end_t receives,
                         const weir_process_t *sender, weir_end_t sends);

/* Whether the sender can write to the receiver's device segment. */
static inline bool weir_pair_has_link(const weir_pair_t *pair)
{
    return pair->others[1] != 0;
}

/* Where the receiver sees a place in the sender's registration, or 0. */
uint64_t weir_pair_source(const weir_pair_t *pair, uint64_t registration, uint64_t offset);

/* Whether the kernels can do without flags that a CPU sees. Both must spin for that. */
bool weir_pair_hides_flags(const weir_pair_t *pair, weir_proto_t proto);

/* Writes each side's descriptor to its op slot. `desc->data` is an offset in the receiver's
 * segment or device segment, or for zero-copy the source. */
void weir_pair_write_descs(const weir_pair_t *pair, const weir_xfer_desc_t *desc);

#endif
