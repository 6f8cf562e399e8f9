/*
 * Sends and receives in a graph.
 *
 * A capture only records a call, and tells no peer. In each replay a kernel pushes a command to the
 * CPU where the call stands, and the CPU posts an ordinary request. For a wait, it answers with the
 * parameters of the work kernel.
 *
 * Other calls are posted when they are made, so they would overtake those of a graph that has been
 * launched before. Therefore captured messages travel on the internal communicator, with tags of
 * their own, and match only each other.
 */
#ifndef WEIR_P2P_GRAPH_GRAPH_H
#define WEIR_P2P_GRAPH_GRAPH_H

#include "comm/watchdog.h"
#include "p2p/post.h"
#include "p2p/wait.h"

/* capture.c: without the progress lock. `capture` is the id of the stream's. */
weir_status_t weir_graph_capture_call(const weir_call_t *call, const weir_memory_t *memory,
                                      uint64_t capture);

/* The rest needs the lock. This one drops it, and needs the stream's mutex too. */
weir_status_t weir_graph_capture_wait(weir_stream_t *stream, uint64_t capture,
                                      const weir_wait_t *wait);

/* branch.c: waits for the GPUs whose graphs have messages of the communicator, or of any if that is
 * NULL. Those graphs then do nothing if they are launched. Drops the lock. */
void weir_graphs_close(const weir_comm_t *comm);

/* mismatch.c: a message that only one end has captured aborts the communicator. The watchdog calls
 * the first for a receive that is waited for. The second handles WEIR_WIRE_IS_CAPTURED. */
void weir_graph_look_for_mismatch(weir_watchdog_pass_t *pass, const weir_request_t *receive);
void weir_graph_deliver(weir_comm_t *comm, const weir_wire_number_t *message);

#endif
