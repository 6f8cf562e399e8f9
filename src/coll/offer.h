/*
 * An offer: where the node's other ranks see a rank's registered buffers, in one large collective.
 * Compiled as C and as CUDA.
 */
#ifndef WEIR_COLL_OFFER_H
#define WEIR_COLL_OFFER_H

#include "coll/layout.h"

/* The view of the registry's mapper with that index, from the entries of the rank's segment. An
 * entry may have been deregistered since the launch, or serve another allocation by now. */
WEIR_SHARED_CODE weir_view_t weir_view_of(const weir_registration_t *registry,
                                          const weir_registered_t *registered, int mapper)
{
    uint64_t ids[2] = {0, 0};
    uint64_t moments[2] = {0, 0};
    weir_view_t view = {{0, 0}, mapper < 0 ? WEIR_UNSEEN : 0};
    WEIR_UNROLL
    for (unsigned side = WEIR_IN; side <= WEIR_OUT; side++) {
        const weir_registration_t *entry =
            &registry[registered->ids[side] % WEIR_MOST_REGISTRATIONS];
        if (mapper < 0 || !registered->ids[side])
            continue;
        weir_load_pair(&entry->mappings[mapper].address, &view.buffers[side], &moments[side]);
        ids[side] = weir_load(&entry->id);
    }
    WEIR_UNROLL
    for (unsigned side = WEIR_IN; side <= WEIR_OUT; side++) {
        if (!registered->ids[side])
            continue;
        if (ids[side] != registered->ids[side] || !view.buffers[side] || !moments[side])
            moments[side] = WEIR_UNSEEN;
        view.buffers[side] += registered->offsets[side];
        view.moment = moments[side] > view.moment ? moments[side] : view.moment;
    }
    return view;
}

#endif
