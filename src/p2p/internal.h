/* Internal messages, which plans, windows and collectives send on an internal communicator. Call
 * with the progress lock. */
#ifndef WEIR_P2P_INTERNAL_H
#define WEIR_P2P_INTERNAL_H

#include "comm/child.h"
#include "p2p/request.h"

#include <limits.h>

/* The internal communicator's tags. Each AM id has a few of its own. */
enum {
    WEIR_TAG_SETUP = 0,
    WEIR_TAG_FOR_ANY_TAG = 1, /* see below */
    WEIR_TAGS_PER_AM_ID = 8,
    WEIR_TAGGED_AM_IDS = 1 << 26,
    WEIR_FIRST_MPI_TAG = 3 << 28, /* of collectives that libweir-mpi runs as messages */
    WEIR_FIRST_COLLECTIVE_TAG = 1 << 30,
};

static inline int weir_am_id_tag(uint32_t am_id, int index)
{
    return (int)(am_id % WEIR_TAGGED_AM_IDS + 1) * WEIR_TAGS_PER_AM_ID + index;
}

/* Captured messages have the negative tags, but for that which is the wildcard. */
static inline int weir_tag_in_graph(int tag)
{
    return INT_MIN + tag == WEIR_ANY_TAG ? WEIR_TAG_FOR_ANY_TAG : INT_MIN + tag;
}

static inline bool weir_tag_is_in_graph(int tag)
{
    return tag < 0 || tag == WEIR_TAG_FOR_ANY_TAG;
}

static inline int weir_tag_from_graph(int tag)
{
    return (tag == WEIR_TAG_FOR_ANY_TAG ? WEIR_ANY_TAG : tag) - INT_MIN;
}

/* A request's tag, or its envelope's, and its communicator, as the program knows them. */
static inline int weir_request_programs_tag(const weir_request_t *request, int tag)
{
    return request->is_captured ? weir_tag_from_graph(tag) : tag;
}

static inline weir_comm_t *weir_request_programs_comm(const weir_request_t *request)
{
    return request->is_captured ? request->comm->paired : request->comm;
}

/* A message as with WEIR_NOW, but posted with no CUDA call and no wait. */
typedef struct {
    bool sends;
    void *buffer;
    size_t bytes;
    int peer, tag;
    /* For GPU memory. The caller has run weir_gpu_reach for the peer, and a pinned op slot is
     * free. */
    weir_gpu_t *gpu;
    /* If not NULL, the adapter may move the data from or to `in_gpu_region` instead. It does so for
     * a send that is too long to be eager, and whose peer has WEIR_CAP_GPU_DIRECT. A receive's path
     * tells whether it has. */
    const weir_gpu_region_t *gpu_region;
    char *in_gpu_region;
} weir_internal_msg_t;

/* *request is NULL if the message has gone at once. Otherwise the caller holds it. */
weir_status_t weir_internal_msg_post(weir_comm_t *comm, const weir_internal_msg_t *msg,
                                     weir_request_t **request);

/* Takes the address of a request, so that a wait can poll it. If the request is complete or NULL,
 * releases it, sets it to NULL and returns true. */
bool weir_internal_msg_finish(void *address);

#endif
