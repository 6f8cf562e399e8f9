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
    void (*unmap)(void *object);
    void *object; /* NULL once that is destroyed */
    bool has_mappings;
    uint64_t deadline;
    weir_gpu_area_t quarantined;
    rank_state_t ranks[];
};

static weir_link_t exposures;

static weir_exposure_t *exposure_at(weir_link_t *link)
{
    return weir_container_of(link, weir_exposure_t, link);
}

weir_status_t weir_exposure_create(weir_comm_t *internal, void (*unmap)(void *object), void *object,
                                   weir_exposure_t **exposure)
{
    weir_exposure_t *made = calloc(1, sizeof *made + (size_t)internal->size * sizeof *made->ranks);
    weir_progress_lock();
    const uint32_t id = ++internal->last_exposure_id;
    if (made) {
        *made = (weir_exposure_t){.comm = internal, .id = id, .unmap = unmap, .object = object};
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
        exposure->has_mappings = exposure->ranks[rank].is_mapped = true;
    weir_progress_unlock();
    return status;
}

static void tell_unmapped(const weir_comm_t *comm, int rank, uint32_t id)
{
    const weir_wire_t head = weir_wire_head(comm, rank, WEIR_WIRE_UNMAPPED, (int)id);
    weir_comm_tell(comm, rank, &head, sizeof head, NULL, 0);
}

void weir_exposure_end_mappings(weir_exposure_t *exposure)
{
    weir_progress_lock();
    for (int rank = 0; exposure->has_mappings && rank < exposure->comm->size; rank++) {
        rank_state_t *state = &exposure->ranks[rank];
        if (state->has_revoked)
            tell_unmapped(exposure->comm, rank, exposure->id);
        state->is_mapped = state->has_revoked = false;
    }
    exposure->has_mappings = false;
    weir_progress_unlock();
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
    return exposure->has_mappings;
}

void weir_exposures_unmap_all(void)
{
    for (weir_exposure_t *exposure; (exposure = find(has_mappings, false));) {
        exposure->unmap(exposure->object);
        weir_exposure_end_mappings(exposure);
    }
}

/* The peers' mappings -------------------------------------------------------------------------- */

/* A rank that has died counts as closed once its kernels have ended. */
static int first_awaited(const weir_exposure_t *exposure)
{
    const weir_comm_t *comm = exposure->comm;
    for (int rank = 0; comm && !weir_comms_are_finalized() && rank < comm->size; rank++)
        if (exposure->ranks[rank].is_awaited && !comm->members[rank].has_closed)
            return rank;
    return -1;
}

static bool is_wait_over(void *arg)
{
    const weir_exposure_t *exposure = arg;
    return first_awaited(exposure) < 0 || weir_now() > exposure->deadline;
}

/* The message brings the abort too, so that a peer that has answered maps nothing later. */
static void ask_local_peers(weir_exposure_t *exposure)
{
    const weir_comm_t *comm = exposure->comm;
    const weir_error_t error = weir_comm_failure_for_peers(comm);
    for (int rank = 0; rank < comm->size; rank++) {
        const weir_wire_t head = weir_wire_head(comm, rank, WEIR_WIRE_REVOKE, (int)exposure->id);
        if (rank == comm->rank || !weir_peer_is_local(weir_comm_peer(comm, rank)))
            continue;
        exposure->ranks[rank].is_awaited = true;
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
    weir_progress_wait(is_wait_over, exposure);
    const int rank = first_awaited(exposure);
    weir_progress_unlock();
    return rank;
}

void weir_exposure_deliver(weir_comm_t *comm, const weir_wire_t *head)
{
    rank_state_t *state = NULL;
    weir_list_for_each (link, &exposures)
        if (exposure_at(link)->comm == comm && exposure_at(link)->id == (uint32_t)head->tag)
            state = &exposure_at(link)->ranks[head->source];
    if (head->kind == WEIR_WIRE_UNMAPPED) {
        if (state)
            state->is_awaited = false;
        return;
    }
    weir_comm_fail_locally(comm, weir_error_raise((const void *)(head + 1)));
    if (state && state->is_mapped)
        state->has_revoked = true;
    else
        tell_unmapped(comm, head->source, (uint32_t)head->tag);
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
