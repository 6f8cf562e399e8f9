/*
 * An exposure is the memory of a plan or a window, as the ranks of a node map it from each other.
 * Its owner may free it only once no peer maps it. Destroying the object ends in an agreement,
 * which shows that. An abort breaks the agreement, so the owner then revokes the exposure: it asks
 * each local peer in an active message. The peer answers at once if it has not mapped the memory,
 * and otherwise when it unmaps it.
 *
 * The peer's program may be waiting for the owner, so a thread, the unmapper, unmaps a window for
 * it. Graphs and users' kernels would fault on what is unmapped. So a window that has given them
 * addresses stays mapped, until the program destroys it or waits to revoke another.
 *
 * Call without the progress lock, unless a function says otherwise.
 */
#ifndef WEIR_COMM_EXPOSURE_H
#define WEIR_COMM_EXPOSURE_H

#include "comm/comm.h"

typedef struct weir_exposure weir_exposure_t;

/* Each waits for the object's enqueued work, and closes its mappings. */
typedef struct {
    void (*unmap_at_finalize)(void *object);
    /* On the unmapper, beside the program's calls. NULL if the memory can go into quarantine. */
    void (*unmap_revoked)(void *object);
} weir_exposure_ops_t;

/* All ranks call this in one order. */
weir_status_t weir_exposure_create(weir_comm_t *internal, const weir_exposure_ops_t *ops,
                                   void *object, weir_exposure_t **exposure);

/* Call before mapping the rank's memory. Fails after an abort, as that may be gone. */
weir_status_t weir_exposure_begin_mapping(weir_exposure_t *exposure, int rank);

/* Call before a graph or a user's kernel gets a mapping's address. Fails after an abort. */
weir_status_t weir_exposure_give_addresses(weir_exposure_t *exposure);

/* This rank has closed all its mappings. */
void weir_exposure_end_mappings(weir_exposure_t *exposure);

/* After an abort: waits until no live peer maps this rank's memory, for `patience` nanoseconds at
 * most. Returns a rank that still may, or -1. For memory that can go into quarantine, it does not
 * wait for a rank that already keeps some there. */
int weir_exposure_revoke(weir_exposure_t *exposure, uint64_t patience);

/* Also closes `area`, if it is not NULL. While a peer may map that, it stays in quarantine, and a
 * later call with an area closes it. `exposure` may be NULL. */
void weir_exposure_destroy(weir_exposure_t *exposure, weir_gpu_area_t *area);

/* At MPI_Finalize, before the ranks meet: unmaps for the objects that have not been destroyed. */
void weir_exposures_unmap_all(void);

/* For the communicator, with the lock ---------------------------------------------------------- */

/* Handles WEIR_WIRE_REVOKE and WEIR_WIRE_UNMAPPED. */
void weir_exposure_deliver(weir_comm_t *comm, const weir_wire_t *head);

/* No rank of the node uses the communicator any more. */
void weir_exposures_retire(const weir_comm_t *comm);

#endif
