/*
 * Blocking exchanges on an inner communicator, with which its ranks set up a plan or a window. They
 * leave the collectives alone, which may be under way on a stream. Without the engine's lock.
 */
#ifndef WEIR_P2P_EXCHANGE_H
#define WEIR_P2P_EXCHANGE_H

#include "p2p/internal.h"

/* Makes them all at once, with WEIR_TAG_SETUP. A failure aborts, since peers count on them. */
weir_status_t weir_comm_exchange(weir_comm_t *internal, size_t count,
                                 const weir_internal_msg_t *msgs);

/* Every rank sends `bytes` to every rank, from `out` with a stride of `out_stride`. */
weir_status_t weir_comm_all_to_all(weir_comm_t *internal, const void *out, size_t out_stride,
                                   void *in, size_t bytes);

/* weir_agree, through these messages. An abort releases it. */
weir_status_t weir_comm_agree(weir_comm_t *internal, weir_status_t status);

#endif
