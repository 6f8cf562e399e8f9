/*
 * What the cases for GPUDirect RDMA share. They need WEIR_GPUDIRECT=1 and a node for each rank. The
 * suite `gpudirect` is for any transport that does it. The others need the adapter of
 * net/adapter.h.
 */
#ifndef TESTS_NET_GPUDIRECT_FIXTURE_H
#define TESTS_NET_GPUDIRECT_FIXTURE_H

#include "base/counters.h"
#include "comm/comm.h"
#include "harness/rig.h"
#include "net/adapter.h"

enum { SENDER, RECEIVER };
enum { SENT = 1, BACKGROUND, BYTES = 512 * KIB, MOST_TRIES = 2000 };

/* The parts of create_window's memory. */
enum { PUT_AT = 0, PUT_FROM = BYTES, GOT_AT = 2 * BYTES, FLAG_AT = 3 * BYTES };

uint64_t count_received(weir_path_t path);
weir_region_t *register_buffer(buffer_t buffer);

/* Each rank passes new data to the right, once its receive is triggered. Returns whether they came
 * by the path. */
bool shift_takes(weir_path_t path, buffer_t out, buffer_t in, stream_t stream);

bool holds_on_all(bool holds);

/* Data take other paths until the sender has attached the receiver's memory. */
void settle_on(weir_path_t path, buffer_t out, buffer_t in, stream_t stream);

void settle_on_slots(weir_path_t path, stream_t stream);
weir_window_t *create_window(buffer_t *memory, weir_comm_t *comm);
void put_right(buffer_t memory, weir_window_t *window, stream_t stream);
uint64_t count_bytes_through_host(void);
bool sum_is_direct(stream_t stream);

/* Returns the regions that this rank has, once it has detached all but its right peer's slots. */
long settle_counts(stream_t stream);

weir_plan_t *plan_one_way(buffer_t buffer);

#endif
