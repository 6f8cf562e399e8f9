/* The CPU's part of an offer: see coll/offer.h. */
#include "coll/offer.h"

#include "base/settings.h"
#include "coll/team.h"
#include "gpu/registry.h"

/* A peer's kernel would read input that this rank's had overwritten. */
static bool overwrites_other_input(const weir_collective_t *call)
{
    return call->overlaps && weir_is_wide(call->signature.kind, WEIR_IN);
}

bool weir_offer_find_buffers(const weir_coll_args_t *args, weir_registered_t *registered)
{
    bool has_all = weir_may_zcopy(&args->call.signature) &&
                   args->call.signature.bytes >= weir_settings.single_copy_min &&
                   !overwrites_other_input(&args->call);
    *registered = (weir_registered_t){0};
    for (int side = WEIR_IN; has_all && side <= WEIR_OUT; side++) {
        const weir_memory_t *memory = &args->memories[side];
        if (!args->extents[side])
            continue;
        registered->ids[side] = weir_registry_find(args->gpu, memory, args->extents[side]);
        registered->offsets[side] = memory->address - memory->base;
        has_all = registered->ids[side] != 0;
    }
    return has_all;
}

static void add_view(const weir_coll_args_t *args, int local_rank, weir_zcopy_launch_t *zcopy)
{
    const weir_team_t *team = args->team;
    const weir_process_t *own = weir_own_process();
    weir_process_t *process = weir_local_process(team, local_rank);
    weir_registry_map(args->gpu, process);
    const int mapper = weir_registry_mapper(own, process, team->infos[local_rank].gpu);
    const weir_view_t view = weir_view_of(((const weir_segment_t *)own->segment)->registrations,
                                          &zcopy->registered, mapper);
    zcopy->mappers[local_rank] = (int16_t)mapper;
    zcopy->offer.views[local_rank] = view;
    zcopy->reads_registry |= view.moment == WEIR_UNSEEN;
}

/* Deregistering waits for the kernels that are enqueued, so only a graph can outlive a view. */
void weir_offer_prepare(const weir_coll_args_t *args, const weir_registered_t *registered,
                        weir_zcopy_launch_t *zcopy)
{
    const weir_team_t *team = args->team;
    zcopy->reads_registry = registered && args->is_capturing;
    zcopy->registered = registered ? *registered : (weir_registered_t){0};
    for (int local_rank = 0; local_rank < team->local_size; local_rank++)
        if (!registered)
            zcopy->offer.views[local_rank] = (weir_view_t){.moment = WEIR_UNSEEN};
        else if (local_rank == team->local_rank)
            zcopy->offer.views[local_rank] =
                (weir_view_t){{args->call.buffers[WEIR_IN], args->call.buffers[WEIR_OUT]}, 0};
        else
            add_view(args, local_rank, zcopy);
    zcopy->offer.moment = weir_registry_moment();
}
