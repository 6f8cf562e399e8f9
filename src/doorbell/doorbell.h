/*
 * With WEIR_DOORBELL=1, the kernels of a plan or a window post its puts to other nodes themselves.
 * This connects such an object's memory to its counterparts. A pair uses the doorbell only if both
 * ends have succeeded, and otherwise keeps the proxy.
 *
 * Call without the progress lock. UCX frees GPU memory as it connects, which waits for the GPU.
 */
#ifndef WEIR_DOORBELL_DOORBELL_H
#define WEIR_DOORBELL_DOORBELL_H

#include "comm/comm.h"
#include "net/doorbell.h"

/* Offsets in an object's exposed memory, whose meaning it defines. */
typedef struct {
    uint64_t offsets[3];
} weir_doorbell_note_t;

typedef struct {
    int rank;
    weir_doorbell_note_t note;
    /* Set by opening. */
    weir_doorbell_note_t peers_note;
    weir_doorbell_t doorbell; /* zeroed if the pair keeps the proxy */
} weir_doorbell_pair_t;

typedef struct {
    weir_net_doorbell_t net;     /* without a device, this rank declines */
    weir_doorbell_pair_t *pairs; /* by rank, from malloc */
    size_t count;
    /* Set by opening. */
    const weir_net_doorbell_ops_t *ops;
    size_t connected;
} weir_doorbells_t;

static inline bool weir_doorbell_may_reach(const weir_comm_t *comm, int rank)
{
    return weir_comm_peer(comm, rank)->caps & WEIR_CAP_DOORBELL;
}

/* Each rank in `pairs` calls this too, with this one among its own. It fails only by an abort. */
weir_status_t weir_doorbells_open(weir_doorbells_t *doorbells, weir_comm_t *internal);

/* NULL if the rank is not listed. */
weir_doorbell_pair_t *weir_doorbells_pair(const weir_doorbells_t *doorbells, int rank);

/* NULL unless kernels post to that rank. */
const weir_doorbell_t *weir_doorbells_find(const weir_doorbells_t *doorbells, int rank);

/* Fails if users' kernels, which were compiled for that version of UCX, cannot ring these. */
weir_status_t weir_doorbells_check_kernels(const char *function, const weir_doorbells_t *doorbells,
                                           int version);

/* The error for a post that has failed. */
weir_status_t weir_doorbell_fail(int rank);

/* Once this rank's kernels have ended, and unless there was an abort, the peers' posts too. Returns
 * false if a peer may yet write to the exposed memory. It is safe on a zeroed struct. */
bool weir_doorbells_close(weir_doorbells_t *doorbells, const weir_comm_t *internal);

#endif
