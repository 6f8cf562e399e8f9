/* A channel's messages between nodes, as MPI messages with one tag. */
#ifndef WEIR_NET_NET_H
#define WEIR_NET_NET_H

#include "peer/peer.h"

/* The lowest tag on a channel's `bulk` communicator, so that 0 can mean none. */
enum { WEIR_NETWORK_FIRST_DATA_TAG = 1 };

weir_status_t weir_network_create(weir_peer_group_t *group, weir_network_t **network);
void weir_network_destroy(weir_network_t *network);

/* Room for the next message, or NULL if memory has run out. */
void *weir_network_reserve(weir_network_t *network);
weir_status_t weir_network_publish(weir_network_t *network, int rank, size_t bytes);

/* Before news that must get through. If memory has run out, it waits for the oldest message. */
void weir_network_insist_on_room(weir_network_t *network);

weir_status_t weir_network_poll(weir_network_t *network, weir_handler_t handler, bool *moved);
bool weir_network_is_sending(const weir_network_t *network);

/* Gives up a request on `parcels`, and cancels it if it receives. Returns whether it has ended. If
 * not, the MPI may use its buffer until the flush. */
bool weir_network_abandon(weir_network_t *network, MPI_Request *request, bool sends);

/* Call it until it returns true, polling in between: then all that was sent has been received.
 * Later messages are dropped. */
bool weir_network_flush(weir_network_t *network);

/* Sets `has_lost_rank` on the other nodes, even after a flush. */
void weir_network_tell_of_loss(weir_network_t *network);

#endif
