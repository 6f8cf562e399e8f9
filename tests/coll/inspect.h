/* Looks into the state of the world communicator's collectives. */
#ifndef TESTS_COLL_INSPECT_H
#define TESTS_COLL_INSPECT_H

#include "coll/team.h"
#include "gpu/registry.h"
#include "library/collective_case.h"

static inline weir_team_t *world_team(void)
{
    weir_team_t *team = NULL;
    weir_progress_lock();
    CHECK_OK(weir_team_of(world, &team));
    weir_progress_unlock();
    return team;
}

/* This rank's sync area, as its GPU sees it. */
static inline weir_coll_sync_t *world_sync(void)
{
    return (weir_coll_sync_t *)(uintptr_t)world_team()->res->sync.address;
}

/* Until this rank has tried to map its peers' sync areas, and they its own. */
static inline void map_sync_areas(stream_t stream)
{
    workshop_t shop = workshop_create(DEVICE, DEVICE, 64 * KIB);
    for (int have_all = 0; !have_all;) {
        run_case(&shop, (case_t){WEIR_ALLREDUCE, 64 * KIB, .type = WEIR_I32}, stream);
        have_all = world_team()->reaches != WEIR_REACHES_UNTRIED || world_team()->local_size == 1;
        MPI_Allreduce(MPI_IN_PLACE, &have_all, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    }
    workshop_destroy(&shop);
}

/* The simulated GPU has too few processors for a grid that needs a second launch. */
static inline void allow_two_launches(void)
{
    world_team()->most_channels = 8;
}

static inline weir_region_t *register_buffer(buffer_t buffer)
{
    weir_region_t *region = NULL;
    CHECK_OK(weir_register(buffer.at, buffer.bytes, world, &region));
    return region;
}

/* All ranks do. A peer could not unmap the memory while its next collective waited for this rank.
 */
static inline void deregister(weir_region_t *region)
{
    CHECK_OK(weir_deregister(region));
    barrier();
}

/* As the first large call after a registration does, which itself may come too early to gain. */
static inline void map_registered(void)
{
    const weir_team_t *team = world_team();
    barrier();
    for (int local_rank = 0; local_rank < team->local_size; local_rank++)
        weir_registry_map(team->res->gpu, weir_local_process(team, local_rank));
    barrier();
}

#endif
