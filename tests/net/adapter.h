/*
 * An RDMA adapter in software, which reaches GPU memory with no CUDA call in the proxy. If
 * TEST_ADAPTER is set, the test transport has it make all puts and gets.
 *
 * With `ordered`, the GPU promises the order of the adapter's writes. With `unordered` it does not,
 * and no write reaches a GPU region until that is read back.
 */
#ifndef TESTS_NET_ADAPTER_H
#define TESTS_NET_ADAPTER_H

#include "net/transport.h"

/* It has no active messages. */
extern const weir_transport_t adapter_transport;

bool adapter_is_ordered(void);

/* The word of a key that says whether its region is GPU memory. */
enum { ADAPTER_KEY_ON_GPU = 1 };

/* What a test may set. The first four concern GPU memory alone. */
typedef struct {
    atomic_bool refuses_registering, refuses_attaching, loses_writes, never_answers;
    atomic_bool is_paused, is_holding_a_job; /* the adapter sets the second */
} adapter_faults_t;

extern adapter_faults_t adapter_faults;

/* Of GPU memory, in this process. Attaching counts only for other ranks' regions. */
typedef struct {
    atomic_long registered, deregistered, attached, detached;
    atomic_long bytes_read, bytes_written, flushes;
    atomic_uintptr_t watched; /* a test may set this to the base of a region */
    atomic_long watched_bytes_read;
} adapter_counts_t;

extern adapter_counts_t adapter_counts;

#endif
