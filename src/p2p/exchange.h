/*
 * Blocking exchanges on an internal communicator, to set up a plan or a window. They use no
 * collective, since one may be under way on a stream. Call without the progress lock.
 */
#ifndef WEIR_P2P_EXCHANGE_H
#define WEIR_P2P_EXCHANGE_H

#include "p2p/internal.h"

/* Posts all messages at once, with WEIR_TAG_SETUP. A failure aborts, since peers count on them. */
weir_status_t weir_comm_exchange(weir_comm_t *internal, size_t count,
                                 const weir_internal_msg_t *msgs);

/* weir_agree, over internal messages. An abort ends the wait. */
weir_status_t weir_comm_agree(weir_comm_t *internal, weir_status_t status);

#endif
