#include "comm/exposure.h"

#include "base/thread.h"

#include <stdlib.h>

typedef struct {
    bool is_mapped;   /* its memory, by this rank */
    bool has_revoked; /* and waits for this rank to unmap */
    bool is_awaited;  /* it has yet to answer this rank */
} rank_state_t;

struct weir_exposure {
    weir_link_t link;
    weir_comm_t *comm; /* NULL once that is retired */
    uint32_t id;
    const weir_exposure_ops_t *ops;
    void *object; /* NULL once that is destroyed */
    bool has_mappings, has_given_addresses;
    bool is_revoked, has_unmapper;
    pthread_t unmapper;
    uint64_t deadline;
    weir_gpu_area_t quarantined;
    rank_state_t locals[]; /* as in the peer group */
};

static weir_link_t exposures;
static unsigned revocations; /* that wait for peers' unmappers */

static weir_exposure_t *exposure_at(weir_link_t *link)
{
    return weir_container_of(link, weir_exposure_t, link);
}

static int local_index(const weir_exposure_t *exposure, int rank)
{
    return weir_comm_peer(exposure->comm, rank)->local_index;
}

weir_status_t weir_exposure_create(weir_comm_t *internal, const weir_exposure_ops_t *ops,
                                   void *object, weir_exposure_t **exposure)
{
    const size_t locals = (size_t)weir_comm_peer(internal, 0)->group->local_count;
    weir_exposure_t *made = calloc(1, sizeof *made + locals * sizeof *made->locals);
    weir_progress_lock();
    const uint32_t id = ++internal->last_exposure_id;
    if (made) {
        *made = (weir_exposure_t){.comm = internal, .id = id, .ops = ops, .object = object};
        weir_list_append(&exposures, &made->link);
    }
    weir_progress_unlock();
    *exposure = made;
    return made ? WEIR_OK : weir_fail_memory("a plan or a window");
}

/* This rank's mappings ------------------------------------------------------------------------- */

weir_status_t weir_exposure_begin_mapping(weir_exposure_t *exposure, int rank)
{
    weir_progress_lock();
    const weir_status_t status = weir_error_raise(&exposure->comm->failure);
    if (status == WEIR_OK)
        exposure->has_mappings = exposure->locals[local_index(exposure, rank)].is_mapped = true;
    weir_progress_unlock();
    return status;
}

weir_status_t weir_exposure_give_addresses(weir_exposure_t *exposure)
{
    weir_progress_lock();
    const weir_status_t status = weir_error_raise(&exposure->comm->failure);
    exposure->has_given_addresses |= status == WEIR_OK;
    weir_progress_unlock();
    return status;
}

static void tell_unmapped(const weir_comm_t *comm, int rank, uint32_t id)
{
    const weir_wire_t head = weir_wire_head(comm, rank, WEIR_WIRE_UNMAPPED, (int)id);
    weir_comm_tell(comm, rank, &head, sizeof head, NULL, 0);
}

static void answer_revocations(weir_exposure_t *exposure)
{
    if (!exposure->has_mappings)
        return;
    weir_for_each_local_rank (rank, exposure->comm) {
        rank_state_t *state = &exposure->locals[local_index(exposure, rank)];
        if (state->has_revoked)
            tell_unmapped(exposure->comm, rank, exposure->id);
        state->is_mapped = state->has_revoked = false;
    }
    exposure->has_mappings = exposure->is_revoked = false;
}

void weir_exposure_end_mappings(weir_exposure_t *exposure)
{
    weir_progress_lock();
    answer_revocations(exposure);
    const bool has_unmapper = exposure->has_unmapper;
    exposure->has_unmapper = false;
    weir_progress_unlock();
    if (has_unmapper)
        pthread_join(exposure->unmapper, NULL);
}

static void *run_unmapper(void *arg)
{
    weir_exposure_t *exposure = arg;
    exposure->ops->unmap_revoked(exposure->object);
    weir_progress_lock();
    answer_revocations(exposure);
    weir_progress_unlock();
    return NULL;
}

/* If no thread can be had, the owner waits for this rank's destroy. */
static void start_unmapper_if_due(weir_exposure_t *exposure)
{
    if (exposure->is_revoked && !exposure->has_unmapper && exposure->ops->unmap_revoked &&
        (!exposure->has_given_addresses || revocations))
        exposure->has_unmapper = weir_thread_start("weir-revoked", run_unmapper, exposure,
                                                   &exposure->unmapper) == WEIR_OK;
}

/* Takes the lock for the search only, since what follows may wait for the GPU. */
static weir_exposure_t *find(bool (*fits)(const weir_exposure_t *exposure), bool takes)
{
    weir_exposure_t *found = NULL;
    weir_progress_lock();
    weir_list_for_each (link, &exposures)
        if (!found && fits(exposure_at(link)))
            found = exposure_at(link);
    if (found && takes)
        weir_list_remove(&found->link);
    weir_progress_unlock();
    return found;
}

static bool has_mappings(const weir_exposure_t *exposure)
{
    return exposure->has_mappings || exposure->has_unmapper;
}

void weir_exposures_unmap_all(void)
{
    for (weir_exposure_t *exposure; (exposure = find(has_mappings, false));) {
        exposure->ops->unmap_at_finalize(exposure->object);
        weir_exposure_end_mappings(exposure);
    }
}

/* The peers' mappings -------------------------------------------------------------------------- */

/* A rank that has died counts as closed once its kernels have ended. */
static bool is_awaited(const weir_exposure_t *exposure, int rank)
{
    return exposure->locals[local_index(exposure, rank)].is_awaited &&
           !exposure->comm->members[rank].has_closed;
}

static int first_awaited(const weir_exposure_t *exposure)
{
    const weir_comm_t *comm = exposure->comm;
    if (!comm || weir_comms_are_finalized())
        return -1;
    weir_for_each_local_rank (rank, comm)
        if (is_awaited(exposure, rank))
            return rank;
    return -1;
}

static bool keeps_a_quarantine(const weir_comm_t *comm, int rank)
{
    weir_list_for_each (link, &exposures) {
        const weir_exposure_t *exposure = exposure_at(link);
        if (!exposure->object && exposure->comm == comm && is_awaited(exposure, rank))
            return true;
    }
    return false;
}

static bool is_wait_over(void *arg)
{
    const weir_exposure_t *exposure = arg;
    weir_for_each_local_rank (rank, exposure->comm)
        if (is_awaited(exposure, rank) &&
            (exposure->ops->unmap_revoked || !keeps_a_quarantine(exposure->comm, rank)))
            return weir_now() > exposure->deadline;
    return true;
}

/* The message brings the abort too, so that a peer that has answered maps nothing later. */
static void ask_local_peers(weir_exposure_t *exposure)
{
    const weir_comm_t *comm = exposure->comm;
    const weir_error_t error = weir_comm_failure_for_peers(comm);
    weir_for_each_local_rank (rank, comm) {
        const weir_wire_t head = weir_wire_head(comm, rank, WEIR_WIRE_REVOKE, (int)exposure->id);
        if (rank == comm->rank)
            continue;
        exposure->locals[local_index(exposure, rank)].is_awaited = true;
        weir_comm_tell(comm, rank, &head, sizeof head, &error, sizeof error);
        weir_peer_wake(weir_comm_peer(comm, rank));
    }
}

int weir_exposure_revoke(weir_exposure_t *exposure, uint64_t patience)
{
    if (weir_comms_are_finalized())
        return -1;
    weir_progress_lock();
    ask_local_peers(exposure);
    exposure->deadline = weir_now() + patience;
    const bool awaits_unmappers = exposure->ops->unmap_revoked;
    revocations += awaits_unmappers;
    weir_list_for_each (link, &exposures)
        start_unmapper_if_due(exposure_at(link));
    weir_progress_wait(is_wait_over, exposure);
    revocations -= awaits_unmappers;
    const int rank = first_awaited(exposure);
    weir_progress_unlock();
    return rank;
}

void weir_exposure_deliver(weir_comm_t *comm, const weir_wire_t *head)
{
    weir_exposure_t *exposure = NULL;
    weir_list_for_each (link, &exposures)
        if (exposure_at(link)->comm == comm && exposure_at(link)->id == (uint32_t)head->tag)
            exposure = exposure_at(link);
    rank_state_t *state = exposure ? &exposure->locals[local_index(exposure, head->source)] : NULL;
    if (head->kind == WEIR_WIRE_UNMAPPED) {
        if (state)
            state->is_awaited = false;
        return;
    }
    weir_comm_fail_locally(comm, weir_error_raise((const void *)(head + 1)));
    if (state && state->is_mapped) {
        exposure->is_revoked = state->has_revoked = true;
        start_unmapper_if_due(exposure);
    } else {
        tell_unmapped(comm, head->source, (uint32_t)head->tag);
    }
}

/* Destroying ----------------------------------------------------------------------------------- */

static bool is_out_of_quarantine(const weir_exposure_t *exposure)
{
    return !exposure->object && first_awaited(exposure) < 0;
}

/* Closing an area waits for the GPU, so only a caller that has one closes the others. */
void weir_exposure_destroy(weir_exposure_t *exposure, weir_gpu_area_t *area)
{
    if (!exposure)
        return;
    const bool has_area = area && area->address;
    weir_progress_lock();
    exposure->object = NULL;
    if (has_area)
        exposure->quarantined = *area;
    else
        weir_list_remove(&exposure->link);
    weir_progress_unlock();
    if (!has_area)
        free(exposure);
    for (weir_exposure_t *ended; has_area && (ended = find(is_out_of_quarantine, true));) {
        weir_gpu_area_close(&ended->quarantined);
        free(ended);
    }
}

void weir_exposures_retire(const weir_comm_t *comm)
{
    weir_list_for_each (link, &exposures)
        if (exposure_at(link)->comm == comm)
            exposure_at(link)->comm = NULL;
}
