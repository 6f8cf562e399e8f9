/*
 * The host sync area: shared memory through which the CPUs of a one-node team synchronise.
 *
 * Each rank has two slots, which it writes in alternate rounds. A slot has a stage for data and, in
 * a collective's first round, the rank's signature message. No rank begins a round before it has
 * read the previous one, so a slot is never written while a peer reads it.
 */
#ifndef WEIR_COLL_HOST_SYNC_H
#define WEIR_COLL_HOST_SYNC_H

#include "coll/layout.h"
#include "mem/region.h"

enum { WEIR_HOST_STAGE_BYTES = 256 << 10 };

/* The signature message: how a rank describes a collective that its CPU runs. */
typedef struct {
    weir_signature_t signature;
    uint64_t serial;
    uint64_t fused; /* collectives that kernels finished before this one */
    uint64_t balance;
    bool is_for_channel;
    uint8_t reaches; /* as in weir_collective_t */
} weir_sig_msg_t;

typedef struct {
    uint64_t round WEIR_ALIGNED(128);
    weir_sig_msg_t sig_msg;
    char stage[WEIR_HOST_STAGE_BYTES] WEIR_ALIGNED(64);
} weir_host_slot_t;

typedef struct {
    uint64_t mapped_by; /* this many ranks */
    weir_host_slot_t slots[][2];
} weir_host_sync_memory_t;

typedef struct {
    weir_host_sync_memory_t *memory;
    weir_region_key_t key;
    bool has_fd;
    bool is_refused; /* some rank could not make or map it, so none uses it */
    int size;
    uint64_t round; /* the last that this rank has published */
} weir_host_sync_t;

/* One rank creates the area, and the others map it. */
weir_status_t weir_host_sync_create(int size, weir_host_sync_t *sync);
weir_status_t weir_host_sync_map(const weir_region_key_t *key, int size, weir_host_sync_t *sync);

/* Closes the creator's file descriptor once all ranks have mapped the area. Returns false
 * while it is not known whether all can. */
bool weir_host_sync_seal(weir_host_sync_t *sync);
void weir_host_sync_close(weir_host_sync_t *sync);
void weir_host_sync_refuse(weir_host_sync_t *sync);

static inline weir_host_slot_t *weir_host_slot(const weir_host_sync_t *sync, int rank,
                                               uint64_t round)
{
    return &sync->memory->slots[rank][round % 2];
}

/* Publishes the next round, whose slot this rank has written. */
static inline void weir_host_sync_tell(weir_host_sync_t *sync, int rank)
{
    sync->round++;
    weir_store(&weir_host_slot(sync, rank, sync->round)->round, sync->round);
}

static inline bool weir_host_sync_has(const weir_host_sync_t *sync, int rank, uint64_t round)
{
    return weir_load_acquire(&weir_host_slot(sync, rank, round)->round) == round;
}

/* The first rank that has not published this rank's round, or -1. */
int weir_host_sync_missing_rank(const weir_host_sync_t *sync);

#endif
