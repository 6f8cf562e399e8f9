/*
 * What libweir gives its compatibility libraries beyond <weir/weir.h>. It is not installed, and may
 * change with any version. Everything here acts as with WEIR_NOW, and is called without a lock.
 */
#ifndef WEIR_EXT_EXT_H
#define WEIR_EXT_EXT_H

#include "base/list.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/sizes.h"
#include "base/thread.h"
#include "ext/typemap.h"
#include "profile/profile.h"

/* Set-up ------------------------------------------------------------------------------------- */

weir_status_t weir_ext_settings(const weir_settings_t **settings);

/* Whether this build can use GPUs, and whether this host has one. Neither initialises CUDA. */
bool weir_ext_supports_gpus(void);
bool weir_ext_sees_gpu(void);

/* Like weir_comm_create, with two small collectives of the MPI's. Fails on all ranks, with
 * WEIR_ERR_UNSUPPORTED, unless they are all in `parent`. */
weir_status_t weir_ext_comm_derive(const weir_comm_t *parent, MPI_Comm mpi, weir_comm_t **comm);

bool weir_ext_comm_spans_nodes(const weir_comm_t *comm);

/* For error texts and reports of hangs. */
void weir_ext_comm_rename(weir_comm_t *comm, const char *name);

/* The watchdog reports this blocking collective of the MPI's if it lasts. NULL ends it. */
void weir_ext_comm_waits_in_mpi(weir_comm_t *comm, const char *call);

/* A barrier before that call, which unlike it can time out. Reports give it the call's name. */
weir_status_t weir_ext_meet_before(weir_comm_t *comm, const char *call);

/* Threads call it now and then, without a lock, while they wait in Weir. */
void weir_ext_call_while_waiting(void (*fn)(void));

/* From now on Weir advances, and calls the MPI, only in the threads that call it. */
void weir_ext_rest_thread(void);

/* Messages ----------------------------------------------------------------------------------- */

/* Checks a buffer, and says what memory it is. */
weir_status_t weir_ext_locate(const char *function, const void *buffer, size_t bytes,
                              weir_memory_t *memory);

typedef struct weir_incoming weir_incoming_t;

/* The caller has checked the peer and the tag. */
typedef struct {
    weir_comm_t *comm;
    void *buffer;
    size_t bytes;
    weir_memory_t memory;
    int peer, tag;
    bool sends;
    bool is_synchronous;       /* the send completes only once a receive has taken it */
    bool is_internal;          /* out of the sight of all other messages; its tag is ignored */
    weir_incoming_t *incoming; /* from a probe that took it; the receive gets this one */
} weir_message_t;

typedef struct {
    int source, tag;
    size_t length;
    const char *path; /* NULL if no data moved */
    bool is_cancelled;
} weir_receipt_t;

/* Blocks if `request` is NULL. Fills the receipt unless it leaves a request. */
weir_status_t weir_ext_post(const weir_message_t *message, weir_request_t **request,
                            weir_receipt_t *receipt);

/* Short forms of that for host memory and a real peer. A send is made only if it needs no wait.
 * A block is an internal message. */
bool weir_ext_try_to_send(weir_comm_t *comm, const void *host, size_t bytes, int peer, int tag);
bool weir_ext_try_to_send_block(weir_comm_t *comm, const void *host, size_t bytes, int peer);
weir_status_t weir_ext_receive(weir_comm_t *comm, void *host, size_t bytes, int peer, int tag,
                               weir_request_t **request, weir_receipt_t *receipt);

/* Waits for the request, and releases it. */
weir_status_t weir_ext_finish(weir_request_t *request, weir_receipt_t *receipt);

bool weir_ext_is_complete(const weir_request_t *request);

/* Has the watchdog treat the request as awaited, or no longer. */
void weir_ext_watch(weir_request_t *request, bool is_watched);

/* One round of progress. */
void weir_ext_poll(void);

/* Polls until `is_over`, which runs under Weir's lock and may only call the function above it. */
void weir_ext_await(bool (*is_over)(void *arg), void *arg);

/* Unless it has been matched or has left eagerly, the request will complete as cancelled. */
void weir_ext_cancel(weir_request_t *request);

/* If `taken` is not NULL, no other receive or probe sees the message any more. */
weir_status_t weir_ext_probe(weir_comm_t *comm, int peer, int tag, bool blocks, bool *found,
                             weir_receipt_t *receipt, weir_incoming_t **taken);

/* Packing ------------------------------------------------------------------------------------ */

/* Pinned or GPU memory from a pool. */
typedef struct {
    char *at;
    weir_memory_t memory;
} weir_scratch_t;

/* For the kernels of the GPU that has the memory `near`. */
weir_status_t weir_ext_scratch_take(const weir_memory_t *near, bool on_gpu, size_t bytes,
                                    weir_scratch_t **scratch);
void weir_ext_scratch_release(weir_scratch_t *scratch);

typedef struct {
    weir_memory_t memory; /* of the first byte */
    const void *base;
    weir_type_node_t root;
    const weir_type_node_t *nodes;
    size_t node_count;
    uint64_t alignment; /* all the offsets, strides and runs, or-ed */
    bool is_followed;   /* by another packing, before the program's call returns */
    /* Where a copy of the pieces is kept on the GPU, for the owner to release. */
    _Atomic(weir_scratch_t *) *table;
} weir_typemap_t;

/* A kernel moves the first `bytes` of the typemap's data to the scratch memory, or from it. */
weir_status_t weir_ext_pack(const weir_typemap_t *typemap, const weir_scratch_t *packed,
                            size_t bytes, bool unpacks);

#endif
