/*
 * Carries a link between nodes. Its pieces are merged into parcels, each an MPI message, in a fixed
 * order. The sends are synchronous, so a slot is free again only when the receiver has room.
 */
#include "base/sizes.h"
#include "gpu/kernel/block.h"
#include "net/net.h"
#include "plan/plan.h"

#include <stdlib.h>
#include <weir/detail/chunks.h>

/* The tags are within what every MPI allows, and 0 means none. */
enum { FIRST_TAG = 1, TAGS = 32768 - FIRST_TAG, MOST_IN_FLIGHT = 16 };
#define PARCEL_BYTES (256 * WEIR_KIB)

typedef struct {
    unsigned first_chunk, chunks;
    uint64_t offset, bytes;
} parcel_t;

struct weir_relay {
    const weir_plan_conn_t *conn;
    const weir_peer_t *peer;
    weir_plan_chunk_flags_t *flags;
    char *slots;
    uint64_t issued, retired; /* parcels, over all rounds */
    bool is_stopped, is_dirty;
    MPI_Request requests[MOST_IN_FLIGHT];
    unsigned parcel_count;
    parcel_t parcels[];
};

static bool is_tag_taken[TAGS];

weir_status_t weir_relay_take_tag(int *tag)
{
    bool *free_tag = memchr(is_tag_taken, false, sizeof is_tag_taken);
    if (!free_tag)
        return weir_fail(WEIR_ERR_LIMIT,
                         "the plans of a process can have at most %d sources on other nodes", TAGS);
    *free_tag = true;
    *tag = FIRST_TAG + (int)(free_tag - is_tag_taken);
    return WEIR_OK;
}

weir_status_t weir_relay_create(weir_plan_t *plan, weir_plan_conn_t *conn)
{
    weir_relay_t *relay = calloc(1, sizeof *relay + conn->chunks * sizeof(parcel_t));
    if (!relay)
        return weir_fail_memory("a plan");
    relay->conn = conn;
    relay->peer = weir_plan_peer(plan, conn);
    relay->flags = (weir_plan_chunk_flags_t *)(void *)(plan->host.at + conn->placement.flags);
    relay->slots = plan->host.at + conn->placement.slots;
    const weir_plan_chunk_t *chunks = &plan->chunks[conn->first_chunk];
    parcel_t *parcel = NULL;
    for (unsigned i = 0; i < conn->chunks; i++) {
        uint64_t offset = chunks[i].slot - chunks[0].slot;
        if (!parcel || parcel->bytes >= PARCEL_BYTES) {
            parcel = &relay->parcels[relay->parcel_count++];
            *parcel = (parcel_t){.first_chunk = i, .offset = offset};
        }
        parcel->chunks++;
        parcel->bytes = offset + (uint64_t)chunks[i].units * chunks[i].unit_bytes - parcel->offset;
    }
    conn->relay = relay;
    return WEIR_OK;
}

/* On a sending link the relay drains the slots, and on a receiving one it fills them. */
static bool may_issue(const weir_relay_t *relay)
{
    const parcel_t *parcel = &relay->parcels[relay->issued % relay->parcel_count];
    for (unsigned i = parcel->chunks; i-- > 0;)
        if (!weir_plan_chunk_allows(&relay->flags[parcel->first_chunk + i], !relay->conn->sends,
                                    relay->issued / relay->parcel_count))
            return false;
    return true;
}

static bool issue(weir_relay_t *relay)
{
    if (relay->issued - relay->retired == MOST_IN_FLIGHT || !may_issue(relay))
        return false;
    const weir_plan_conn_t *conn = relay->conn;
    const parcel_t *parcel = &relay->parcels[relay->issued % relay->parcel_count];
    uint64_t slot = relay->issued / relay->parcel_count % WEIR_PLAN_SLOTS;
    char *data = relay->slots + slot * conn->bytes + parcel->offset;
    int tag = conn->placement.network_tag;
    MPI_Comm mpi = relay->peer->group->parcels;
    MPI_Request *request = &relay->requests[relay->issued % MOST_IN_FLIGHT];
    int bytes = (int)parcel->bytes;
    int result = conn->sends
                     ? PMPI_Issend(data, bytes, MPI_BYTE, relay->peer->rank, tag, mpi, request)
                     : PMPI_Irecv(data, bytes, MPI_BYTE, relay->peer->rank, tag, mpi, request);
    weir_progress_check(weir_check_mpi(conn->sends ? "MPI_Issend" : "MPI_Irecv", result));
    relay->issued += result == MPI_SUCCESS;
    return result == MPI_SUCCESS;
}

static bool retire(weir_relay_t *relay)
{
    if (relay->retired == relay->issued)
        return false;
    int done = 0;
    int result =
        PMPI_Test(&relay->requests[relay->retired % MOST_IN_FLIGHT], &done, MPI_STATUS_IGNORE);
    weir_progress_check(weir_check_mpi("MPI_Test", result));
    if (!done || result != MPI_SUCCESS)
        return false;
    const parcel_t *parcel = &relay->parcels[relay->retired % relay->parcel_count];
    for (unsigned i = 0; i < parcel->chunks; i++) {
        weir_plan_chunk_flags_t *flags = &relay->flags[parcel->first_chunk + i];
        weir_store(relay->conn->sends ? &flags->drained : &flags->filled,
                   relay->retired / relay->parcel_count + 1);
    }
    relay->retired++;
    return true;
}

bool weir_relay_advance(weir_relay_t *relay)
{
    bool moved = false;
    while (!relay->is_stopped && (issue(relay) || retire(relay)))
        moved = true;
    return moved;
}

uint64_t weir_relay_rounds(const weir_relay_t *relay)
{
    return relay->retired / relay->parcel_count;
}

bool weir_relay_is_sending(const weir_relay_t *relay)
{
    return relay->conn->sends && !relay->is_stopped &&
           (relay->retired < relay->issued || may_issue(relay));
}

bool weir_relay_stop(weir_relay_t *relay)
{
    for (; !relay->is_stopped && relay->retired < relay->issued; relay->retired++)
        relay->is_dirty |= !weir_network_abandon(relay->peer->group->network,
                                                 &relay->requests[relay->retired % MOST_IN_FLIGHT],
                                                 relay->conn->sends);
    relay->is_stopped = true;
    return !relay->is_dirty;
}

/* After an abort a parcel may still come, so the caller clears the tag to keep it from reuse. */
void weir_relay_destroy(weir_plan_conn_t *conn)
{
    if (!conn->sends && conn->placement.network_tag)
        is_tag_taken[conn->placement.network_tag - FIRST_TAG] = false;
    free(conn->relay);
    conn->relay = NULL;
}
