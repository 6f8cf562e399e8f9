/*
 * A slot channel carries chunks, in order, from one rank's memory to a rank on another node.
 *
 * On each side a kernel or a CPU fills or drains slots as it would within a node, and the channel
 * stands in for the other side. When a slot is filled, the sender puts its chunk into the
 * receiver's slot, and signals the count of chunks. The receiver gives credit back as its slots are
 * drained, and the sender never puts beyond its credit. A side's owner is the request or plan that
 * opened it.
 *
 * A message for credit costs as much as a small put. So where two endless channels run both ways
 * between two ranks, their owner may pair them: each put's signal then has the other's credit too.
 *
 * Either side's memory may lie in a GPU region. Its flags stay on the host, so a receiver can flush
 * the adapter's writes before it marks a slot as filled.
 *
 * All calls need the progress lock. A failure of the network aborts every communicator.
 */
#ifndef WEIR_PROXY_CHAN_H
#define WEIR_PROXY_CHAN_H

#include "proxy/gpu_region.h"

#define WEIR_CHAN_ENDLESS UINT64_MAX

typedef struct weir_chan weir_chan_t;

/* Offsets are from each side's base. */
typedef struct {
    uint64_t offset, remote_offset;
    size_t bytes;
    /* If not NULL, a sender's chunk lies at `offset` in this region instead. The owner keeps that
     * until the channel is idle or abandoned. */
    const weir_gpu_region_t *source;
} weir_chan_chunk_t;

/* How the owner lays out its slots and their flags. Chunks are numbered from 0. */
typedef struct {
    weir_chan_chunk_t (*locate)(const void *owner, uint64_t chunk);
    /* Whether the sender's slot is filled, or the receiver's is free. */
    bool (*is_ready)(const void *owner, uint64_t chunk);
    /* Marks the sender's slot as drained, or the receiver's as filled. */
    void (*pass)(void *owner, uint64_t chunk);
} weir_chan_ops_t;

typedef struct {
    weir_peer_t *peer;
    const weir_chan_ops_t *ops;
    void *owner;
    const char *plan_name; /* the owner's, or NULL */
    char *base;
    size_t bytes;
    /* If `base` is GPU memory: its device for a CUDA-aware MPI, or else the region around it. The
     * sender must have attached a receiver's. */
    weir_device_t *device;
    weir_gpu_region_t *gpu_region;
    uint64_t chunks; /* in all, or WEIR_CHAN_ENDLESS */
    unsigned slots;  /* how many chunks this side holds at once */
    /* 0, or at both ends the chunks of a round whose source an abort gives back to the program at
     * once. The last then passes only when the sender confirms that all were read before that. */
    unsigned confirmed_round;
} weir_chan_config_t;

/* What the receiver's owner passes to the sender's. */
typedef struct {
    uint64_t id;
    uint32_t credit;
    uint32_t gpu_region; /* its id, or 0 */
    union {
        weir_net_key_t slots;
        uint64_t offset; /* of the slots in the GPU region */
    };
    weir_net_key_t filled;
} weir_chan_address_t;

/* Once, before any peer can send. */
void weir_chan_prepare(void);

/* A receiver gives credit from its first progress on, or at once if `starts` is set. After that,
 * closing waits to hear from the sender. So start only if the sender is sure to open or to
 * refuse. */
weir_status_t weir_chan_open_receiver(const weir_chan_config_t *config, bool starts,
                                      weir_chan_address_t *address, weir_chan_t **chan);
weir_status_t weir_chan_open_sender(const weir_chan_config_t *config,
                                    const weir_chan_address_t *address, weir_chan_t **chan);

/* Both ranks pair theirs, or neither. The receiver then sends credit only when it is asked to. */
void weir_chan_pair(weir_chan_t *sender, weir_chan_t *receiver);

/* Has a paired receiver send credit, as its slots are drained, until that covers so many chunks. */
void weir_chan_ask_for_credit(weir_chan_t *receiver, uint64_t chunks);

/* In place of opening the sender's side: tells the receiver that nothing will come. */
void weir_chan_refuse(weir_peer_t *peer, const weir_chan_address_t *address);

/* The owner calls this on each poll. Returns whether anything happened. */
bool weir_chan_progress(weir_chan_t *chan);

/* How many chunks this side has finished. */
uint64_t weir_chan_passed(const weir_chan_t *chan);

/* Whether a filled slot has yet to be sent. */
bool weir_chan_is_sending(const weir_chan_t *chan);

/* Whether a sender's filled slot waits for the receiver's progress. */
bool weir_chan_lacks_credit(const weir_chan_t *chan);

/* Ends the channel early. Progress on both sides then winds it down. */
void weir_chan_stop(weir_chan_t *chan);

/* Whether the channel has wound down, so that the network no longer touches its memory. */
bool weir_chan_is_idle(const weir_chan_t *chan);

/* Stops the channel, and frees it once it is idle. Returns false if it has yet to wind down in the
 * background, and so keeps its memory. */
bool weir_chan_close(weir_chan_t *chan);

/* Frees a stopped channel at once, giving up on the peer unless the channel is idle. Returns false
 * if the network may still touch its memory, as it then may until a GPU region is destroyed. */
bool weir_chan_abandon(weir_chan_t *chan);

#endif
